"""JUnit, the HTML page, tuning files and sweep-report."""

import json
import os
import random
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from fragile import FOLDER, FRAGILE, HARMLESS, outcomes, products, read


@pytest.fixture
def merge(run):
    def sweep_report(*args, status=0):
        done = subprocess.run(
            [run.program.with_name("sweep-report"), *args],
            cwd=run.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return sweep_report


def write(path, header, records):
    path.write_text("".join(json.dumps(line) + "\n" for line in (header, *records)))


class Page(HTMLParser):
    """The tags of a page, and its records as the page's script rebuilds them."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_bytes().decode())
        self.header, *lines, self.end = (json.loads(s) for s in self.text.strip().split("\n"))
        self.records, last = [], {"case": "", "params": {}}
        for changes in lines:
            for key in ("case", "repro", "shrunk", "shrunk_repro"):
                if changes.get(key):
                    changes[key] = last.get(key, "")[: changes[key][0]] + changes[key][1]
            changes["params"] = self.changed(last["params"], changes.get("params", {}))
            last = self.changed(last, changes)
            self.records.append(last)

    @staticmethod
    def changed(before, changes):
        return {key: value for key, value in (before | changes).items() if value is not None}

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.is_records = ("id", "records") in attrs
        assert not {"src", "href"} & dict(attrs).keys()

    def handle_endtag(self, tag):
        self.is_records = False

    def handle_data(self, data):
        if getattr(self, "is_records", False):
            self.text += data


def test_junit_has_each_result_and_the_counts(run):
    suites = [products(k=3), {"op": "clamp", "params": {"shape": 3}}]
    grid = run.grid(json.dumps({"suites": suites}))
    known = run.grid('{"known": [{"variant": "exits", "reason": "a & b"}]}', "known.json")
    args = (FRAGILE, "--timeout=0.5", f"--known={known}", "--junit=out.xml", grid)
    records = run.records(*args, status=1)
    (suite,) = ElementTree.parse(run.folder / "out.xml").getroot()
    counts = [suite.get(key) for key in ("tests", "failures", "errors", "skipped")]
    assert counts == ["9", "2", "3", "2"]
    cases = suite.findall("testcase")
    assert [c.get("name") for c in cases] == [f"{r['case']} [{r['variant']}]" for r in records]
    assert [c[0].tag if len(c) else "" for c in cases] == [
        *("error", "", "error", "skipped", "error", "failure", "failure", "", "skipped")
    ]
    assert cases[0].get("classname") == "fragile.matmul.products"
    assert cases[3][0].get("message") == "known failure: a & b"
    assert records[6]["repro"] in cases[6][0].text


def test_the_page_holds_every_record(run):
    grids = (run.grid(products(n=(1, 9))), "grids/elementwise.json")
    records = run.records(*HARMLESS, "--backend=interp", "--html=out.html", *grids, status=1)
    page = Page(run.folder / "out.html")
    assert page.header == run.header
    assert page.end == {"end": run.header["cases"]}
    assert any("picture" in record for record in page.records)
    for record in records:
        record["error_ratio"] = pytest.approx(record["error_ratio"], rel=0.01)
    assert page.records == records


def test_odd_names_stay_text_everywhere(run, monkeypatch):
    monkeypatch.setenv("FRAGILE", "name")
    folder = run.folder / os.fsdecode(b"it's \xff\x07 $(dir)")
    folder.mkdir()
    (folder / "libtenon-fragile.so").write_bytes((FOLDER / "libtenon-fragile.so").read_bytes())
    suite = products(k=3, name="<!--<script>\x01@") | {"inputs": {"a": 1}}
    (folder / "grid.json").write_bytes(
        json.dumps({"suites": [suite]}).encode().replace(b"@", b"\xfe")
    )
    args = (f"--backend={folder}/libtenon-fragile.so", folder / "grid.json")
    done = run("--jsonl=a.jsonl", "--junit=out.xml", "--html=out.html", *args, status=1)
    assert not {"\x1b", "\x07", "\ufffd"} & set(done.stdout)

    name = "<b>&\"'$(x)]]></script>\x1b[1m\\xffé\n"
    header, (record, _) = read(run.folder / "a.jsonl")
    assert (header["device"], record["variant"]) == (name, name)
    assert record["suite"] == "<!--<script>\x01\\xfe"
    failed = ElementTree.parse(run.folder / "out.xml").find(".//testcase")
    assert failed.get("name").endswith(name.replace("\x1b", "\\x1b") + "]")
    assert record["repro"] in failed[0].text
    page = Page(run.folder / "out.html")
    assert page.records[0]["variant"] == name
    assert page.tags.count("script") == 2
    assert "b" not in page.tags

    again = subprocess.run(["sh", "-c", record["repro"]], cwd="/", capture_output=True, check=False)
    assert (again.stdout.splitlines()[-1], again.stderr) == (b"0 passed, 1 failed, 0 skipped", b"")
    assert outcomes(run.records("--failed=a.jsonl", *args, status=1)) == outcomes([record])


def test_any_bytes_in_a_file_give_valid_reports(run, merge):
    record, *_ = run.records(*HARMLESS, "--variant=wrong", run.grid(products(k=3)), status=1)
    rng = random.Random(1)
    pieces = [bytes([b]) for b in range(0x7F, 0x100)] + [b"\\u0001", b"\\r", b"\\uffff", b"<", b"&"]
    pieces += [b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xc0\x80", "é€😀".encode(), b"]]>", b'\\"']
    line = json.dumps(record | {"case": "c@", "message": "@", "variant": "@"}).encode()
    lines = [line.replace(b"@", b"".join(rng.choices(pieces, k=9))) for _ in range(300)]
    (run.folder / "a.jsonl").write_bytes(b"\n".join([json.dumps(run.header).encode(), *lines]))
    merge("a.jsonl", "--junit=out.xml", "--html=out.html", "--jsonl=b.jsonl", status=1)
    assert len(ElementTree.parse(run.folder / "out.xml").findall(".//failure")) == 300
    assert len(Page(run.folder / "out.html").records) == 300
    assert len(read(run.folder / "b.jsonl")[1]) == 300


def test_the_fastest_variant_is_named_saved_and_then_chosen(run, merge):
    def chosen(k, *args):
        case = f"--case=matmul,m=2,k={k},n=2"
        return run.records(*HARMLESS, "--variant=best", case, *args)[0]["variant"]

    grid = run.grid(products(k=3))
    done = run(*HARMLESS, "--time", "--jobs=4", "--tuning=best", "--jsonl=a.jsonl", grid, status=1)
    header, records = read(run.folder / "a.jsonl")
    assert header["jobs"] == 1
    (fastest,) = (record for record in records if record.get("fastest"))
    assert fastest["variant"] == "right"
    assert fastest["gflops"] * fastest["time_us"] == pytest.approx(24e-3, rel=1e-3)
    assert "GB/s  fastest fragile/right  matmul" in done.stdout
    assert [chosen(3), chosen(3, "--option=tuning=best"), chosen(4, "--option=tuning=best")] == [
        *("slow", "right", "slow")
    ]
    assert chosen(3, "--option=tuning=best", "--variant=slow") == "slow"

    text = (run.folder / "best").read_text()
    merge("a.jsonl", "--tuning=again", status=1)
    assert (run.folder / "again").read_text() == text
    for changed, expected in [
        ("\ufeff" + text.upper().replace("\n", " \r\n"), "right"),
        (text.replace(" right ", " idle "), "slow"),  # which refuses
        (text.replace(" right ", " gone "), "slow"),
        (text.replace("device host", "device another"), "slow"),
    ]:
        assert chosen(3, f"--option=tuning={run.grid(changed, 'changed')}") == expected
    assert "has no times for" in run(*HARMLESS, "--option=tuning=changed", grid, status=1).stderr
    for changed, words in [(text + "12 right\n", "line 5"), ("{}", "starts with")]:
        option = f"--option=tuning={run.grid(changed, 'changed')}"
        assert words in run(*HARMLESS, option, grid, status=2).stderr
    assert "needs --time" in run("--tuning=best", grid, status=2).stderr


def test_a_tuned_node_keeps_its_variant_whatever_is_fused_into_it(run):
    cpu, case = ("--backend=cpu", "--option=isa=generic"), "--case=fully_connected,m=6,k=9,n=8"

    def chosen(rest, *args):
        return run.records(*cpu, "--variant=best", case + rest, *args)[0]["variant"]

    usual = chosen("")
    (other,) = {"f32-6x8-generic", "f32-8x4-generic"} - {usual}
    run(*cpu, f"--variant={other}", "--time", "--tuning=best", case)
    for rest in ("", ",bias=false", ",clamp=0x6"):
        assert chosen(rest, "--option=tuning=best") == other
    assert chosen("0", "--option=tuning=best") == chosen("0")


def test_shards_merge_into_the_whole_and_a_gap_is_noticed(run, merge):
    grid = run.grid(products(k={"from": 4, "to": 30}))
    whole = run.records("--backend=cpu", grid)
    parts = [f"{i}.jsonl" for i in (1, 2, 3)]
    for i, part in enumerate(parts, 1):
        run("--backend=cpu", f"--shard={i}/3", f"--jsonl={part}", grid)
    output = merge(*parts, parts[0], "--jsonl=all.jsonl")
    assert output.endswith(f"{len(whole)} passed, 0 failed, 0 skipped\n")
    header, records = read(run.folder / "all.jsonl")
    assert (header["cases"], header["selection"]) == (27, [])
    assert sorted(outcomes(records)) == sorted(outcomes(whole))
    (run.folder / "joined").write_bytes(b"".join((run.folder / p).read_bytes() for p in parts))
    assert merge("joined") == output

    assert "1 of 3 shards is missing: 2." in merge(parts[0], parts[2], "--jsonl=gap", status=3)
    assert "missing: 2." in merge("gap", status=3)
    assert merge("gap", parts[1]) == output
    (run.folder / "cut").write_bytes((run.folder / parts[1]).read_bytes()[:-30])
    assert "cases with no result: 1" in merge(parts[0], "cut", parts[2], status=3)
    assert "overwrite" in merge(*parts, "--html=2.jsonl", status=2)
    run("--backend=cpu", "--seed=1", "--jsonl=other", grid)
    assert "its seed" in merge(parts[0], "other", status=2)
    assert "not the header" in merge(grid, status=2)


def test_a_later_result_replaces_an_earlier_one(run, merge):
    run(*HARMLESS, "--jsonl=first", run.grid(products()), status=1)
    (record,) = run.records(*HARMLESS, "--failed=first", status=1)
    write(run.folder / "mended", run.header, [record | {"status": "pass"}])
    output = merge("first", "mended", "--jsonl=all")
    assert "3 cases" in output
    assert output.endswith("9 passed, 0 failed, 0 skipped\n")
    assert merge("all") == output


def test_a_comparison_lists_what_got_worse(run, merge):
    base = run.records(*HARMLESS, "--variant=right", run.grid(products(k={"from": 1, "to": 7})))

    def save(name, *changes):
        records = [r | {"time_us": 10} | change for r, change in zip(base, changes, strict=False)]
        write(run.folder / name, run.header | {"cases": len(records)}, records)

    failed, refused = {"status": "fail"}, {"status": "unsupported", "variant": "none"}
    save("old", {}, {}, {}, {}, failed, failed, refused)
    save("new", {"status": "crash"}, refused, {"time_us": 30}, {"time_us": 11}, failed, {}, refused)
    lines = merge("--baseline=old", "new", status=1).splitlines()
    assert [line for line in lines if line.startswith(("NEW", "SLOWER"))] == [
        f"NEW FAILURE fragile/right {base[0]['case']}",
        f"NEWLY UNSUPPORTED fragile/none {base[1]['case']}",
        f"SLOWER 3.00x, from 10 to 30 us: fragile/right {base[2]['case']}",
    ]
    assert any("1 new failures, 1 newly unsupported, 1 slower, 1 fixed" in line for line in lines)
    assert "2 slower" in merge("--baseline=old", "--slowdown=1.05", "new", status=1)
    assert "0 new failures" in merge("--baseline=old", "old")


def damaged(value, rng):
    """A copy in which some values are of another kind."""
    if rng.random() < 0.04:
        return rng.choice([None, True, -1, 1e300, "", "inf", "--seed", [], [[1], {}], {"a": [2]}])
    if isinstance(value, dict):
        return {key: damaged(item, rng) for key, item in value.items() if rng.random() > 0.02}
    return [damaged(item, rng) for item in value] if isinstance(value, list) else value


def test_a_damaged_file_never_crashes_a_reader(run):
    grid = run.grid(products(k=(2, 3, 4, 5)))
    records = run.records(*HARMLESS, "--time", grid, status=1)
    header = run.header | {"shard": 1, "shards": 2}
    reports = ("--html=/dev/null", "--junit=/dev/null", "--tuning=/dev/null", "--jsonl=/dev/null")
    program = run.program.with_name("sweep-report")
    for seed in range(int(os.environ.get("TENON_FUZZ_SEEDS", "20"))):
        rng = random.Random(seed)
        write(run.folder / "bad", damaged(header, rng), [damaged(r, rng) for r in records[:4]])
        for command in (
            [program, "--baseline=bad", "bad", "out.jsonl", *reports],
            [run.program, *HARMLESS, rng.choice(["--resume=bad", "--failed=bad"]), *reports],
        ):
            done = subprocess.run(command, cwd=run.folder, capture_output=True, check=False)
            assert done.returncode in range(4), seed
            assert b"Sanitizer" not in done.stderr, seed
            assert b"runtime error" not in done.stderr, seed
