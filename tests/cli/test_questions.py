"""calls, last and diff, on programs with planted answers."""
import json
import shlex
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

PLANTED = "tests/programs/planted.c"
SERVING = ["serve", "look_up", "rebuild", "mix", "checksum"]


class Planted:
    """A run, with the emulator's counts by function."""

    def __init__(self, program, run):
        self.program, self.run = program, run
        listing = subprocess.check_output(["aarch64-linux-gnu-nm", "-S", program], text=True).splitlines()
        sized = [words for words in map(str.split, listing) if len(words) == 4]
        bias = run.bias(program)
        self.functions = {name: (int(start, 16) + bias, int(size, 16)) for start, size, _, name in sized}

    def instructions(self, capture):
        counts = Counter()
        for (_, start, end), count in capture.blocks().items():
            for name, (entry, size) in self.functions.items():
                counts[name] += max(0, min(end, entry + size) - max(start, entry)) // 4 * count
        return counts


@pytest.fixture(scope="module")
def plant(cross_compile, run_emulated):
    def build(*flags):
        program = cross_compile(PLANTED, *flags)
        return Planted(program, run_emulated(program))
    return build


def durations(coretrail, capture, *options):
    found = json.loads(coretrail(*capture.command("calls", "--json", *options)).stdout)
    return found["unit"], {function["name"]: function for function in found["functions"]}


def test_calls_finds_the_slow_calls_and_their_cause(coretrail, plant, record):
    planted = plant()
    capture = record(planted.run)
    truth = planted.instructions(capture)
    unit, every = durations(coretrail, capture)
    assert unit == "instructions"
    assert {name: every[name]["calls"] for name in ("serve", "checksum", "rebuild", "mix")} == {
        "serve": 40000, "checksum": 40000, "rebuild": 4, "mix": 40000 + 4 * 256}
    assert every["serve"]["total"] == sum(truth[name] for name in SERVING)
    rebuild = truth["rebuild"] // 4 + 256 * truth["mix"] // every["mix"]["calls"]
    assert every["rebuild"]["min"] == every["rebuild"]["max"] == rebuild

    serve = durations(coretrail, capture, "-S", "serve")[1]["serve"]
    assert [call["duration"] > rebuild for call in serve["slowest"]] == [True] * 4 + [False]
    assert serve["min"] < serve["median"] == serve["p99"] == serve["slowest"][4]["duration"] < 100
    for call in serve["slowest"][:4]:
        assert [(cause["name"], cause["depth"]) for cause in call["causes"]] == [
            ("look_up", 1), ("rebuild", 2), ("mix", 3)]
        assert call["causes"][1]["excess"] == rebuild


@pytest.mark.parametrize("shape, weight", [("system-wide", "time"), ("system-wide", "instructions"),
                                           ("cycles", "cycles"), ("paused", "instructions")])
def test_calls_are_the_same_however_the_work_is_shared(coretrail, captured, shape, weight):
    capture = captured(shape)
    outputs = {coretrail(*capture.command("calls", "--json", f"--weight={weight}", "-j", jobs)).stdout
               for jobs in (1, 4)}
    assert len(outputs) == 1
    # Calls that are explained are all timed in order, and the others mostly by the threads.
    every = durations(coretrail, capture, f"--weight={weight}")[1]
    names = [name for name in every if name.isidentifier()]
    explained = durations(coretrail, capture, f"--weight={weight}", "-S", ",".join(names))[1]
    assert len(names) > 5
    for name in names:
        for call in explained[name]["slowest"]:
            del call["causes"]
        assert explained[name] == every[name]


def test_the_suggested_command_shows_the_slow_call(coretrail, plant, record, tmp_path):
    capture = record(plant().run, shape="system-wide")
    text = coretrail(*capture.command("calls", "-S", "rebuild", "--slowest", 1)).stdout
    assert "nanoseconds" in text and "#" * 10 in text
    coretrail(*shlex.split(text.splitlines()[-1])[1:], cwd=tmp_path)
    events = json.loads((tmp_path / "call.json").read_text())["traceEvents"]
    names = Counter(event["name"] for event in events if event["ph"] == "X")
    assert names["rebuild"] == 1 and names["mix"] > 200 and names["checksum"] <= 2


def test_calls_cut_by_a_pause_are_left_out_and_counted(coretrail, plant, record):
    whole, windows = (durations(coretrail, capture, "--weight=instructions")[1]["serve"]
                      for capture in (record(plant().run), record(plant().run, shape="paused")))
    assert windows["cut"] > 0 == whole["cut"]
    assert windows["min"] == whole["min"] and windows["max"] <= whole["max"]


CRASH = """
record kernel
code app
    function main
        bl helper
        bl work
        b main
    function helper
        ret
    function work
        nop
        b store
    function store
        nop
        nop
        ret
code vmlinux kind=kernel at=0xffff800080000000
    function vector
        nop
        eret
    function die
        bl die
trace
    start main
    atoms EE
    address main+4
    atoms E
    exception irq work+4
    enter vector el=1
    atoms E
    enter work+4
    atoms E
    exception data-fault store+4
"""


def story(coretrail, capture, *options):
    """Without the places."""
    lines = coretrail(*capture.command("last", *options)).stdout.splitlines()
    return [line.split("  (")[0].rstrip() for line in lines]


def test_an_interrupt_has_a_row(coretrail, assemble):
    every = durations(coretrail, assemble(CRASH))[1]
    assert [every["IRQ"][name] for name in ("binary", "calls", "total")] == ["[exception]", 1, 2]
    assert [every["work"][name] for name in ("calls", "cut")] == [0, 1]
    assert list(durations(coretrail, assemble(CRASH), "-S", "IRQ")[1]) == ["IRQ"]


@pytest.mark.parametrize("handler", ["", "    enter die el=1\n    atoms EE\n"])
def test_last_shows_the_fault_and_what_led_to_it(coretrail, assemble, handler):
    capture = assemble(CRASH + handler)
    heading, *lines = story(coretrail, capture)
    assert heading.endswith(f"ends in a fault: data fault at {capture.labels['store'] + 4:#x} in store")
    assert lines == ["  History, oldest first:", "    trace starts in main",
                     "    call helper", "      return from helper", "    call work",
                     "      exception: IRQ", "        return from vector", "      tail call store",
                     "      exception: data fault", "  Stack:", "    #0  store", "    #1  main"]


def test_last_stops_before_a_call(coretrail, plant, record):
    capture = record(plant().run)
    text = coretrail(*capture.command("last", "-n", 4, "--before", "rebuild")).stdout
    heading, _, *lines = text.splitlines()
    assert heading.endswith(f"stops before {plant().functions['rebuild'][0]:#x} in rebuild")
    assert [line.split()[:-1] for line in lines[:9]] == [line.split() for line in (
        "return from checksum", "call serve", "call look_up", "call rebuild", "",
        "#0 rebuild", "#1 look_up", "#2 serve", "#3 main")]
    source = (Path(__file__).parents[2] / PLANTED).read_text().splitlines()
    assert source[int(lines[3].split("planted.c:")[1]) - 1].strip() == "rebuild();"
    refusal = coretrail(*capture.command("last", "--before", "absent"), status=1).stderr
    assert "never called" in refusal and "--symbols" not in refusal


OVERLOADS = {"_ZN3app4overEi": "app::over(int)", "_ZN3app4overEdd": "app::over(double, double)",
             "_ZNK3app1T4findIlEEiT_": "int app::T::find<long>(long) const",
             "_Z4textB5cxx11v": "text[abi:cxx11]()", "_ZN3app8overflowEv": "app::overflow()"}


@pytest.mark.parametrize("names, chosen", [
    ("app::over(double, double),app::overflow()", [1, 4]), ("app::over", [0, 1]), ("app::T::find", [2]),
    ("app::T::find<long>,text", [2, 3])])
def test_cxx_functions_are_chosen_as_printed_or_by_bare_name(coretrail, assemble, names, chosen):
    def each(line):
        return "".join(line.format(name) for name in OVERLOADS)

    capture = assemble("code app\n    function main\n" + each("    bl {0}\n    after{0}:\n") +
                       "    b main\n" + each("    function {0}\n    ret\n") + "trace\n    start main\n" +
                       each("    atoms EE\n    address after{0}\n") + "    atoms E\n")
    expected = {list(OVERLOADS.values())[index] for index in chosen}
    assert set(durations(coretrail, capture, "-S", names)[1]) == expected
    rows = coretrail(*capture.command("report", "--stdio", "-S", names)).stdout
    assert {name for name in OVERLOADS.values() if name in rows} == expected


def test_a_stripped_function_is_chosen_as_printed(coretrail, plant, cross_compile, run_emulated, record):
    capture = record(run_emulated(cross_compile(PLANTED, "-s")))
    name = f"planted+{plant().functions['rebuild'][0] - plant().run.bias(plant().program):#x}"
    assert [function["calls"] for function in durations(coretrail, capture, "-S", name)[1].values()] == [4]
    _, within = durations(coretrail, capture, "--within", name)
    assert sorted(function["calls"] for function in within.values()) == [4, 1024]
    assert f"in {name}\n" in coretrail(*capture.command("last", "--before", name)).stdout


def test_last_is_the_end_of_a_longer_history(coretrail, captured):
    def moves(count, jobs):
        text = coretrail(*captured("system-wide").command("last", "-n", count, "-j", jobs)).stdout
        histories = [thread.split("  Stack:")[0] for thread in text.split("\n\n")]
        return [[line.split() for line in history.splitlines()[2:]] for history in histories]
    assert moves(7, 1) == [thread[-7:] for thread in moves(3000, 4)]
    assert [len(thread) for thread in moves(7, 4)] == [7] * len(captured("system-wide").instructions())


@pytest.fixture
def diff(coretrail, plant, record):
    before, after = record(plant().run), record(plant("-DREGRESSED=1").run)
    return lambda *options, **settings: coretrail(
        "--buildid-dir", before.cache, "diff", before.data, after.data, "--with-binary",
        plant("-DREGRESSED=1").program, *options, **settings)


def test_diff_puts_the_regression_first(diff, plant, record):
    old, new = (each.instructions(record(each.run)) for each in (plant(), plant("-DREGRESSED=1")))
    rows = {row[-1]: list(map(int, row[:-1])) for row in map(str.split, diff().stdout.splitlines()[3:])}
    growth = new["checksum"] - old["checksum"]
    assert growth > 0
    assert next(iter(rows.items())) == ("checksum", [growth, new["checksum"]] * 2 + [0, 40000])
    assert rows["main"][2] == sum(new[name] - old[name] for name in SERVING)
    assert "mix" not in rows


def test_diff_draws_the_regression_red(diff):
    svg = "{http://www.w3.org/2000/svg}"
    fills = {frame.find(f"{svg}title").text.split()[0]: frame.find(f"{svg}rect").get("fill")
             for frame in ElementTree.fromstring(diff("--format=svg").stdout).find(f"{svg}g[@id='frames']")}
    assert fills["checksum"].startswith("hsl(4,85%") and ",0%," in fills["look_up"]


def test_diff_replaces_neither_input(diff, plant, record):
    for planted in (plant(), plant("-DREGRESSED=1")):
        assert diff("-o", record(planted.run).data, status=None).returncode != 0
        assert record(planted.run).data.read_bytes().startswith(b"PERFILE2")
