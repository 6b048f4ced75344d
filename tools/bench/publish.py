"""Rebuilds the tables and the chart of docs/performance.md, for each results file's backend."""

import argparse
import math
import re
from pathlib import Path

import results
import tables
from matplotlib import pyplot
from results import Row, Setup
from targets import TARGETS, Target, op

DOCS = Path(__file__).parents[2] / "docs"
COLORS = {"shipped": "#1f6fb4", "fresh": "#e07b1a"}
SHOWN_LOSSES = 12
HEADLINES = (
    "conv2d,input=1x56x56x64,filters=64,kernel=3,pad=1,dtype=f32",
    "fully_connected,m=64,k=4096,n=1024,dtype=f32",
    "matmul,m=1024,k=1024,n=1024,dtype=f32",
    "matmul,m=4096,k=4096,n=4096,dtype=f16",
)


def draw_chart(targets: list[Target], rows: list[Row], device: str, path: Path) -> None:
    """For each target: every case as a tick, their geometric mean, and what is required."""
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon", "font.size": 9})
    shown = [target for target in targets if not target.is_for_each and target.score(rows)]
    figure, axes = pyplot.subplots(figsize=(9, 1.3 + 0.42 * len(shown)), layout="constrained")
    for place, target in enumerate(shown):
        for shapes, members in tables.by_shapes(rows).items():
            if score := target.score(members):
                y = place + (-0.18 if shapes == "shipped" else 0.18)
                # One broken line takes far less room in the file than a marker for each.
                xs = [x for ratio in score.ratios for x in (ratio, ratio, math.nan)]
                ys = [y - 0.1, y + 0.1, math.nan] * len(score.ratios)
                axes.plot(xs, ys, color=COLORS[shapes], linewidth=0.8)
                axes.plot(score.mean, y, "o", color=COLORS[shapes], mec="white", label=shapes)
        axes.plot([target.required] * 2, [place - 0.42, place + 0.42], "k", label="required")
    axes.set_xscale("log", base=2)
    left = min(axes.get_xlim()[0], 0.5)
    axes.axvspan(left, 1, color="#fbe3e0", zorder=0, label="Tenon is slower")
    axes.set(xlim=(left, None), ylim=(len(shown) - 0.5, -0.5), title=device)
    axes.set_xlabel("The peer's time over Tenon's. A tick is a case, a dot their geometric mean.")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(shown)), [target.name for target in shown])
    axes.grid(axis="x", alpha=0.3)
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    axes.legend(unique.values(), unique.keys(), loc="best")
    figure.savefig(path, metadata={"Date": None})


def section(setup: Setup, rows: list[Row], chart: str) -> str:
    seeds = sorted({row.seed for row in rows if row.seed is not None})
    counted = [row for row in rows if row.has_peer and row.ratio]
    losses = sorted((row for row in counted if (row.ratio or 1) < 1), key=lambda r: r.ratio or 1)
    named = [row for row in rows if row.case_id in HEADLINES]
    named += [row for row in rows if op(row) == "model"]
    parts = [
        f"- Device: {setup.device}.\n- Limits: {setup.limits}.\n- Peers: {'; '.join(setup.peers)}."
        + f"\n- Seed of the fresh shapes: {', '.join(map(str, seeds))}." * bool(seeds),
        f"![Each target's cases against their peers]({chart})",
        tables.targets_table(TARGETS[setup.backend], rows, names_worst=False),
        f"Tenon is slower than the best peer on {len(losses)} of {len(counted)} cases."
        + " The worst:" * bool(losses),
    ]
    parts += [tables.cases_table(losses[:SHOWN_LOSSES])] * bool(losses)
    parts += ["The README's cases, and whole networks:", tables.cases_table(named)] * bool(named)
    parts += ["By family, with the worst case in brackets:", tables.families_table(rows)]
    notes = [note for note in tables.NOTES.splitlines() if any(note[0] in part for part in parts)]
    return "\n\n".join(parts + notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="made by bench.py --results")
    parser.add_argument("--page", type=Path, default=DOCS / "performance.md")
    args = parser.parse_args()
    page = args.page.read_text()
    for file in args.files:
        found = results.load(file)
        if found.setup is None:
            parser.error(f"{file} has no results of bench.py")
        backend, rows = found.setup.backend, list(found.rows.values())
        start, end = f"<!-- results: {backend} -->", f"<!-- end of results: {backend} -->"
        old = re.search(f"{start}.*{end}", page, re.DOTALL)
        if old is None:
            parser.error(f"{args.page} lacks the lines {start} and {end}")
        chart = args.page.with_name(f"performance-{backend}.svg")
        draw_chart(TARGETS[backend], rows, found.setup.device, chart)
        page = page.replace(old[0], f"{start}\n\n{section(found.setup, rows, chart.name)}\n\n{end}")
    args.page.write_text(page)


if __name__ == "__main__":
    main()
