"""calls, last and diff, on programs with planted answers."""
import json
import shlex
import subprocess
from collections import Counter

import pytest

PLANTED = "tests/programs/planted.c"


class Planted:
    """A run, with the emulator's counts by function."""

    def __init__(self, program, run):
        self.run = run
        listing = subprocess.check_output(["aarch64-linux-gnu-nm", "-S", program], text=True).splitlines()
        self.functions = {name: (int(start, 16) + run.bias(program), int(size, 16))
                          for start, size, _, name in (line.split() for line in listing if len(line.split()) == 4)}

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
    assert every["serve"]["total"] == sum(truth[name] for name in "serve look_up rebuild mix checksum".split())
    rebuild = truth["rebuild"] // 4 + 256 * truth["mix"] // every["mix"]["calls"]
    assert every["rebuild"]["min"] == every["rebuild"]["max"] == rebuild

    serve = durations(coretrail, capture, "-S", "serve")[1]["serve"]
    assert [call["duration"] > rebuild for call in serve["slowest"]] == [True] * 4 + [False]
    assert serve["min"] == serve["median"] < serve["p99"] == serve["slowest"][4]["duration"] < 100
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
    whole, windows = (durations(coretrail, record(plant().run, shape=shape), "--weight=instructions")[1]["serve"]
                      for shape in ("thread-ete", "paused"))
    assert windows["cut"] > 0 == whole["cut"]
    assert windows["min"] == whole["min"] and windows["max"] <= whole["max"]
