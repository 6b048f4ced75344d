"""Results as Markdown tables."""

import statistics
from collections.abc import Iterable

from results import EMPTY_LAUNCH, Row
from targets import Target, suits_winograd


def line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(head: list[str], rows: Iterable[Iterable[object]] = ()) -> str:
    """A heading that ends with a colon is that of a column of numbers."""
    rule = "".join("|--:" if name.endswith(":") else "|---" for name in head) + "|"
    return "\n".join([line(name.rstrip(":") for name in head), rule, *map(line, rows)])


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def by_shapes(rows: list[Row]) -> dict[str, list[Row]]:
    sets = {
        "shipped": [row for row in rows if row.seed is None],
        "fresh": [row for row in rows if row.seed is not None],
    }
    return {name: members for name, members in sets.items() if members}


def case_cells(row: Row) -> list[str]:
    peers = sorted(row.peers.items(), key=lambda pair: pair[1])
    return [
        f"`{row.case_id}`",
        row.variant,
        microseconds(row.ours),
        "; ".join(f"{name} {microseconds(seconds)}" for name, seconds in peers),
        f"{row.ratio:.2f}" + "†" * (not row.has_peer) if row.ratio else "",
        f"{row.limit / row.ours:.0%}" + "‡" * suits_winograd(row) if row.limit else "",
    ]


def cases_table(rows: list[Row]) -> str:
    head = ["Case", "Variant", "Tenon, µs:", "Peers, µs", "Ratio:", "Share of limit:"]
    return table(head, map(case_cells, rows))


def targets_table(targets: list[Target], rows: list[Row], names_worst: bool) -> str:
    body = []
    for target in targets:
        for shapes, members in by_shapes(rows).items():
            if score := target.score(members):
                required = f"{target.required:.3g}"
                if round(score.required, 2) < round(target.required, 2):
                    required += f" ({score.required:.2f})"
                cells = [target.name, shapes, len(score.ratios), f"{score.mean:.2f}"]
                cells += [f"{score.worst:.2f}", f"{score.share:.0%}" if score.share else ""]
                cells += [required, "met" if score.is_met else "**missed**", f"{target.goal:.3g}"]
                body.append(cells + [f"`{score.worst_case}`"] * names_worst)
    head = ["Target", "Shapes", "Cases:", "Ratio:", "Worst:", "Share of limit:", "Required:", ""]
    return table([*head, "Goal:"] + ["Worst case"] * names_worst, body)


def mean_and_worst(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else ""


def families_table(rows: list[Row]) -> str:
    sets = by_shapes(rows)
    body = [
        [f"`{family}`"]
        + [
            mean_and_worst(
                [
                    row.ratio
                    for row in members
                    if row.ratio and (row.family, row.has_peer) == (family, has_peer)
                ]
            )
            for has_peer in (True, False)
            for members in sets.values()
        ]
        for family in dict.fromkeys(row.family for row in rows)
    ]
    head = [f"{name.capitalize()}{mark}:" for mark in ("", "†") for name in sets]
    return table(["Family", *head], body)


def peers_table(rows: list[Row]) -> str:
    """Against each peer alone, with no allowance for a launch."""
    body = []
    for name in sorted({name for row in rows for name in row.peers} - {EMPTY_LAUNCH}):
        ratios = [row.peers[name] / row.ours for row in rows if name in row.peers]
        body.append([name, len(ratios), mean_and_worst(ratios)])
    return table(["Peer", "Cases:", "Ratio (worst):"], body)


NOTES = (
    "† No peer has the case in this form, or only through Python with over 5% of overhead. "
    "It counts toward no target.\n‡ Of the direct method's limit, which Winograd's can pass."
)
