"""export, read by the programs that consume each format."""
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pictures import HOSTILE, NESTED, SHOWN, counts, folded, functions
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

TESTS = Path(__file__).resolve().parent.parent
SVG = "{http://www.w3.org/2000/svg}"


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def need(program):
    return shutil.which(program) or pytest.skip(f"needs {program}")


@pytest.fixture(scope="module")
def nested(cross_compile, run_emulated, record):
    return record(run_emulated(cross_compile(NESTED)))


@pytest.fixture
def export(coretrail, tmp_path):
    def write(capture, form, *options):
        path = tmp_path / f"out.{form}"
        coretrail(*capture.command("export", f"--format={form}", "-o", path, *options))
        return path
    return write


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    for flag in ("headless disable-gpu disable-quic no-first-run disable-background-networking "
                 "disable-component-update disable-sync window-size=1300,900").split():
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(need("chromedriver")), options=options) as driver:
        yield driver


def press(browser, keys):
    webdriver.ActionChains(browser).send_keys(keys).perform()


def pprof(path, *options):
    return run(need("go"), "tool", "pprof", *options, path, env={**os.environ, "HOME": str(path.parent)})


def pprof_stacks(path, metric):
    stacks = Counter()
    for trace in re.split(r"-+\+-+\n", pprof(path, "-traces", f"-sample_index={metric}"))[1:-1]:
        label, first, *callers = trace.splitlines()
        weight, leaf = first.split(maxsplit=1)
        names = [name.strip().removesuffix(" (inline)") for name in [leaf, *callers]]
        stacks[(label.split(":", 1)[1].strip(), *reversed(names))] += int(weight)
    return +stacks


def test_stacks_are_the_emulators(coretrail, cross_compile, run_emulated, record):
    program = cross_compile(NESTED, "-static")
    emulation = run_emulated(program)
    capture = record(emulation, shadow_period=1)
    name_at = {address: name for name, span in functions(program, emulation).items() for address in span}
    truth = Counter()
    for shadow in capture.shadow_stacks():
        names = [name_at.get(address - 4)
                 for address in reversed(shadow.visible + shadow.hidden)] + [name_at.get(shadow.ip)]
        if "main" in names:
            truth[tuple(names[names.index("main"):])] += 1
    stacks = folded(coretrail, capture, "--no-inline")
    assert {stack[stack.index("main"):]: weight
            for stack, weight in stacks.items() if "main" in stack} == truth


@pytest.mark.parametrize("shape", ["thread-etmv4", "system-wide"])
def test_folded_is_exact_for_any_jobs(coretrail, captured, shape):
    capture = captured(shape)
    stacks = folded(coretrail, capture, "-j1")
    assert sum(stacks.values()) == sum(capture.instructions().values())
    assert list(stacks.items()) == list(folded(coretrail, capture, "-j3").items())
    # System calls, a signal, longjmp and moves between CPUs neither lose callers nor pile them up.
    callers = {stack[:stack.index("work")] for stack in stacks if "work" in stack}
    assert len(callers) == 1 + (shape == "system-wide") and all(stack.count("work") <= 1 for stack in stacks)
    assert {stack[1] for stack in stacks if "main" in stack} == {"_start"}
    assert ("workload", "on_signal") in stacks


THROWER = """
#include <map>
#include <string>
using Table = std::map<std::string, std::map<std::string, int>>;
#define KEEP __attribute__((noipa))
template <class T> KEEP long fill(T &table, int n) { if (!n) throw 1; return fill(table, n - 1) % 7; }
KEEP bool operator<(const Table &table, const std::map<std::string, char> *) { return table.empty(); }
KEEP int attempt(Table &table) { try { return fill(table, 3); } catch (int) { return table < nullptr; } }
int main() { Table table; for (int i = 0; i < 5; i++) attempt(table); }
"""


def test_exceptions_unwind_and_long_names_are_shortened(coretrail, cross_compile, run_emulated, record,
                                                        tmp_path):
    source = tmp_path / "thrower.cpp"
    source.write_text(THROWER)
    capture = record(run_emulated(cross_compile(source, "-static")))
    stacks = folded(coretrail, capture, "--no-inline")
    assert max(stack.count("fill<...>(...)") for stack in stacks) == 4
    assert {stack[-3:] for stack in stacks if stack[-1].startswith("operator<(")} == {
        ("main", "attempt(...)", "operator<(...)")}
    full = folded(coretrail, capture, "--no-inline", "--full-names")
    assert any(stack[-1].startswith("long fill<std::map<std::__cxx11::basic_string<char") for stack in full)
    stripped = folded(coretrail,
                      record(run_emulated(cross_compile(source, "-static", "-s", "-Wl,--eh-frame-hdr"))))
    assert max(map(len, stripped)) == max(map(len, stacks))


def test_inlined_frames_depth_and_filters(coretrail, nested):
    stacks = folded(coretrail, nested)
    plain = folded(coretrail, nested, "--no-inline")
    outer = next(stack for stack in plain if stack[-1] == "outer")
    assert stacks[outer] + stacks[(*outer, "inlined")] == plain[outer]
    assert max(stack.count("recurse") for stack in stacks) == 6
    shallow = folded(coretrail, nested, "--no-inline", "--max-stack", 3)
    assert max(map(len, shallow)) == 1 + 3 and sum(shallow.values()) == sum(plain.values())
    assert folded(coretrail, nested, "--symbols", "spin") == {(*outer, "spin"): plain[(*outer, "spin")]}
    assert "widen" in coretrail(*nested.command("export", "--format=svg", "--comms", "other"),
                                status=1).stderr


def test_samples_fold_too(coretrail, nested):
    sampled = folded(coretrail, nested, "--itrace=i1ig", "--symbols", "spin,often")
    exact = folded(coretrail, nested, "--symbols", "spin,often")
    assert {stack[-3:]: weight for stack, weight in sampled.items()} == {stack[-3:]: weight
                                                                         for stack, weight in exact.items()}


def test_flamegraph_pl_reads_folded(export, nested):
    script = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
    if not script.exists():
        pytest.skip("needs libdevel-nytprof-perl")
    total = sum(nested.instructions().values())
    assert f"all ({total:,} samples, 100%)" in run("perl", script, export(nested, "folded"))


def test_pprof_reads_stacks_calls_and_lines(coretrail, export, nested):
    path = export(nested, "pprof")
    assert pprof_stacks(path, "instructions") == folded(coretrail, nested)
    assert pprof(path, "-top").startswith("File: nested\n")
    calls = Counter()
    for stack, count in pprof_stacks(path, "calls").items():
        calls[stack[-1]] += count
    assert [calls[name] for name in ("outer", "spin", "often", "seldom", "recurse",
                                     "never")] == [40, 40, 20, 10, 6, 0]
    lines = re.findall(r"^ *(\d+) .* spin \S*/(nested.c:\d+)",
                       pprof(path, "-top", "-lines", "-nodefraction=0"), re.MULTILINE)
    assert {line: int(count) for count, line in lines} == counts(coretrail, nested, "srcline",
                                                                 "--symbols", "spin")


def test_flame_graph_zooms_and_searches(coretrail, export, nested, browser):
    stacks = folded(coretrail, nested)

    def weight(name):
        return sum(count for stack, count in stacks.items() if name in stack)

    def box(name):
        frame = f"//*[*[local-name()='title'][starts-with(., '{name} (')]]"
        return browser.find_element(By.XPATH, f"{frame}/*[local-name()='rect']")

    def width(name):
        return float(box(name).get_attribute("width"))

    browser.get(export(nested, "svg").as_uri())
    full = width("all")
    assert width("spin") == pytest.approx(full * weight("spin") / sum(stacks.values()))
    box("outer").click()
    assert width("outer") == pytest.approx(full)
    assert width("inlined") == pytest.approx(full * weight("inlined") / weight("outer"))
    tooltip = box("outer").find_element(By.XPATH, "..").get_attribute("textContent")
    assert f"outer ({weight('outer'):,} instructions" in tooltip
    press(browser, "/^(spin|recurse)$")
    share = 100 * (weight("spin") + weight("recurse")) / sum(stacks.values())
    assert browser.find_element(By.ID, "matched").text == f"{share:.2f}% matched"
    spin, recurse, outer = (box(name).value_of_css_property("fill") for name in ("spin", "recurse", "outer"))
    assert spin == recurse != outer
    press(browser, Keys.ESCAPE)
    assert width("outer") < full and browser.find_element(By.ID, "matched").text == ""
    assert browser.get_log("browser") == []


def test_the_readmes_picture_is_the_demos(coretrail):
    demo = TESTS.parent / "examples" / "demo"
    picture = coretrail("export", "-i", demo / "perf.data", "--symfs", demo, "--format=svg",
                        "--title", "huffman: every instruction").stdout
    assert picture == (TESTS.parent / "docs" / "flame.svg").read_text(), "copy it from `make demo`"


def timeline(path):
    data = json.loads(path.read_text())
    return data["otherData"], [event for event in data["traceEvents"] if event["ph"] != "M"]


def test_devtools_reads_the_timeline(coretrail, export, nested, captured, tmp_path):
    reader = shutil.copytree(TESTS / "consumers", tmp_path / "consumers")
    run(need("npm"), "ci", "--prefer-offline", "--no-audit", "--ignore-scripts", cwd=reader)

    def read(capture, *options):
        return json.loads(run("node", reader / "read_timeline.mjs", export(capture, "chrome", *options)))

    def fold(node, above, stacks):
        stack = (*above, node["name"])
        stacks[stack] += node["duration"] - sum(child["duration"] for child in node["children"])
        for child in node["children"]:
            fold(child, stack, stacks)

    def stacks_of(threads):
        stacks = Counter()
        for thread in threads:
            for root in thread["roots"]:
                fold(root, (thread["name"],), stacks)
        return {stack: weight for stack, weight in stacks.items() if not stack[-1].startswith("exception:")}

    assert stacks_of(read(nested)) == folded(coretrail, nested, "--no-inline")
    timed = captured("system-wide")
    threads = read(timed, "--min-duration", 200)
    assert {thread["tid"] for thread in threads if thread["roots"]} == set(timed.instructions())
    assert set(stacks_of(threads)) <= set(folded(coretrail, timed, "--no-inline"))


def test_timeline_says_what_it_left_out(coretrail, export, nested):
    summary, events = timeline(export(nested, "chrome"))
    calls = [event for event in events if event["ph"] == "X"]
    assert summary["clock"] == "instructions" and summary["calls"] == len(calls)
    assert Counter(call["name"] for call in calls)["often"] == 20

    summary, events = timeline(export(nested, "chrome", "--max-calls", 100))
    kept = [event for event in events if event["ph"] == "X"]
    assert kept == [call for call in calls
                    if call["dur"] >= summary["min_duration"]] and 50 < len(kept) <= 100
    assert summary["calls_too_short"] == len(calls) - len(kept)
    messages = coretrail(*nested.command("export", "--format=chrome", "--max-stack=2",
                                         "--min-duration=10")).stderr
    assert re.search(r"counts each thread's instructions.*shorter than 10 instructions.*deeper than",
                     messages, re.DOTALL)


def test_timeline_uses_timestamps(export, captured):
    capture = captured("system-wide")
    summary, events = timeline(export(capture, "chrome", "--symbols", "sort_numbers"))
    calls = [event for event in events if event["ph"] == "X"]
    assert summary["clock"] == "timestamps" and len(calls) == 10 + 3 * 5
    middle = sorted(call["ts"] + call["dur"] / 2 for call in calls)[len(calls) // 2]
    summary, events = timeline(export(capture, "chrome", "--time", f"{middle / 1e6:.9f},"))
    assert summary["instructions_filtered_out"] > 0 and min(event["ts"] for event in events) >= middle - 0.001


def test_timeline_marks_gaps_and_exceptions(export, assemble):
    capture = assemble("""
record kernel
code app
    function caller
        bl callee
        svc #0
        b caller
    function callee
        nop
        ret
code vmlinux kind=kernel at=0xffff800080000000
    function vector
        nop
        eret
trace
    start callee
    atoms E
    address caller+4
    exception call caller+8
    enter vector el=1
    atoms E
    enter caller+8
    atoms E
    overflow
    start callee
    atoms E
""")
    _, events = timeline(export(capture, "chrome"))
    assert [(event["name"], event["ts"], event["dur"]) for event in events if event["ph"] == "X"] == [
        ("caller", 0, 6), ("callee", 0, 2), ("vector", 3, 2), ("callee", 6, 2)]
    assert [(event["cat"], event["ts"])
            for event in events if event["ph"] == "I"] == [("exception", 3), ("gap", 6)]


def read_lcov(path, name):
    record = next(part for part in path.read_text().split("end_of_record\n")
                  if re.search(rf"^SF:.*/{name}$", part, re.MULTILINE))
    lines = {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)", record, re.MULTILINE)}
    calls = {function: int(count)
             for count, function in re.findall(r"^FNDA:(\d+),(.*)", record, re.MULTILINE)}
    branches = {}
    for line, count in re.findall(r"^BRDA:(\d+),\d+,\d+,(\S+)", record, re.MULTILINE):
        branches.setdefault(int(line), []).append(0 if count == "-" else int(count))
    return lines, calls, branches


@pytest.fixture(scope="module")
def gcov(cross_compile):
    program = cross_compile(NESTED, "-O0", "--coverage", "-static")
    run("qemu-aarch64", program)
    output = run("aarch64-linux-gnu-gcov", "--json-format", "--stdout", "-b", *program.parent.glob("*.gcda"))
    return json.loads(output)["files"][0]


def test_coverage_agrees_with_gcov(export, cross_compile, run_emulated, record, gcov):
    capture = record(run_emulated(cross_compile(NESTED, "-O0")))
    lines, calls, branches = read_lcov(export(capture, "lcov"), "nested.c")
    truth = {line["line_number"]: line for line in gcov["lines"]}
    # gcov counts a function's name and its case labels, which have no code; DWARF has the braces.
    source = (TESTS.parent / NESTED).read_text().splitlines()
    assert all(re.match(r"KEEP|static|int main| +(case|default)", source[line - 1])
               for line in truth.keys() - lines.keys())
    others = [line for line in lines.keys() - truth.keys() if source[line - 1].strip() not in "{}"]
    assert [("inlined(" in source[line - 1], lines[line]) for line in others] == [(True, 40)]
    shared = lines.keys() & truth.keys()
    assert {line: lines[line] for line in shared} == {line: truth[line]["count"] for line in shared}
    assert calls == {"inlined": 40, **{f["name"]: f["execution_count"] for f in gcov["functions"]}}
    for line in (line for line in shared if re.match(r" +(if|for) ", source[line - 1])):
        assert sorted(branches[line]) == sorted(branch["count"] for branch in truth[line]["branches"])


def test_coverage_of_optimized_code(export, nested, gcov, tmp_path):
    path = export(nested, "lcov")
    lines, calls, branches = read_lcov(path, "nested.c")
    ran = {line["line_number"]: line["count"] > 0 for line in gcov["lines"]}
    shared = lines.keys() & ran.keys()
    assert len(shared) > 15 and {line: lines[line] > 0 for line in shared} == {line: ran[line]
                                                                               for line in shared}
    assert (calls["never"], calls["inlined"], calls["spin"]) == (0, 40, 40)

    summary = run(need("genhtml"), "--branch-coverage", "-o", tmp_path / "html", path)
    outcomes = [count for line in branches.values() for count in line]
    for what, values in [("lines", lines.values()), ("functions", calls.values()), ("branches", outcomes)]:
        assert f"({sum(map(bool, values))} of {len(values)} {what})" in summary
    assert set(read_lcov(export(nested, "lcov", "--symbols", "spin,never"), "nested.c")[1]) == {"spin",
                                                                                                "never"}


def test_coverage_needs_dwarf(coretrail, cross_compile, run_emulated, record, tmp_path):
    capture = record(run_emulated(cross_compile(NESTED, "-s")))
    result = coretrail(*capture.command("export", "--format=lcov", "-o", tmp_path / "out"), status=1)
    assert "build with -g" in result.stderr and not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, run_emulated, record):
    """The comm, the binary, the source file and a symbol all have the name."""
    folder = tmp_path_factory.mktemp("hostile")
    source, program = folder / f"{HOSTILE}.c", folder / HOSTILE
    source.write_text("volatile int sink;\nvoid f(void) { while (sink++ < 9000); } /* \x1b[1m */\n"
                      "int main(void) { f(); }\n")
    run("aarch64-linux-gnu-gcc", "-g", "-o", folder / "plain", source)
    run("aarch64-linux-gnu-objcopy", "--redefine-sym", f"f={HOSTILE}", folder / "plain")
    emulation = run_emulated(folder / "plain")
    return record(type(emulation)(emulation.folder, program.name))


def test_names_stay_text_in_reports(coretrail, hostile):
    for options in [("--sort", "comm,symbol,srcline"), ("--children",), ("-b",), ("--annotate", SHOWN),
                    ("--itrace=i1000il", "--branch-history")]:
        output = coretrail(*hostile.command("report", *options)).stdout
        assert SHOWN in output and "\x1b" not in output and not re.search(r"^\??\[1m", output, re.MULTILINE)


def test_names_stay_text_in_exports(coretrail, export, hostile, browser, tmp_path):
    name = SHOWN.replace(";", ":")
    assert any(stack[0] == name and stack[-2:] == ("main", name) for stack in folded(coretrail, hostile))
    assert any(stack[0] == stack[-1] == SHOWN
               for stack in pprof_stacks(export(hostile, "pprof"), "instructions"))
    assert SHOWN in {event["name"] for event in timeline(export(hostile, "chrome"))[1]}

    path = export(hostile, "lcov")
    assert f"/{SHOWN}.c\n" in path.read_text()
    assert all(re.match(r"[A-Z]+:|end_of_record", line) for line in path.read_text().splitlines())

    path = export(hostile, "svg", "--title", HOSTILE)
    assert sum(title.text.startswith(f"{SHOWN} (")
               for title in ElementTree.parse(path).iter(f"{SVG}title")) == 2
    browser.get(path.as_uri())
    press(browser, "/" + SHOWN)
    assert browser.find_element(By.ID, "matched").text == "100.00% matched"
    assert browser.find_element(By.ID, "title").text == SHOWN and not browser.find_elements(By.TAG_NAME, "b")


def test_time_filter_keeps_callers(coretrail, captured):
    capture = captured("system-wide")
    times = coretrail(*capture.command("script", "--itrace=i10000i", "-F", "time", "--ns")).stdout.split()
    seconds, fraction = times[len(times) // 2].rstrip(":").split(".")
    parts = [Counter(folded(coretrail, capture, "--time", span))
             for span in (f",{seconds}.{fraction}", f"{seconds}.{int(fraction) + 1:09},")]
    assert all(parts) and parts[0] + parts[1] == folded(coretrail, capture)


def test_endless_recursion_loses_no_weight(coretrail, export, assemble):
    capture = assemble("""
code app
    function sink
        nop
        bl sink
trace
    start sink
    repeat 2000 atoms EEEEEEEEEEEEEEEEEEEE
""")
    stacks = folded(coretrail, capture)
    assert sum(stacks.values()) == 80_000 and max(map(len, stacks)) == 1 + 1024
    summary, _ = timeline(export(capture, "chrome"))
    assert summary["calls_too_deep"] > 30_000


@pytest.mark.parametrize("source, shape", [("tests/programs/inlined.cc", "thread-ete"), (NESTED, "paused"),
                                           ("tests/programs/workload.c", "paused")])
def test_newer_lcov_finds_the_coverage_consistent(build, export, cross_compile, run_emulated, record,
                                                  tmp_path, source, shape):
    genhtml = shutil.which(os.environ.get("CORETRAIL_GENHTML", build / "lcov/genhtml"))
    if not genhtml:
        pytest.skip("needs lcov 2.3 or later; make build/lcov/genhtml fetches it")
    path = export(record(run_emulated(cross_compile(source)), shape=shape), "lcov")
    summary = run(genhtml, "--branch-coverage", "-o", tmp_path / "html", path)
    assert re.search(r"functions\W+[\d.]+% \([1-9]", summary)
