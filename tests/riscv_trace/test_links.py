"""What the commands make of RISC-V's calls and returns, against the emulator's log and objdump."""
import json
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from tracegen.emulate import run_program
from tracegen.riscv import COMPILE, ENCODERS, SYSROOT, logged_addresses, write_buffer

SOURCE = Path(__file__).parent.parent / "programs" / "links.c"


def tool(name, *arguments):
    return subprocess.run([f"riscv64-linux-gnu-{name}", *arguments], stdout=subprocess.PIPE, text=True,
                          check=True).stdout


def plain(text):
    """Millicode has several names for one address."""
    return re.sub(r"(__riscv_[a-z]+)_\d+", r"\1", text)


class Truth:
    """A jump to where the newest call comes back is a return. Any other that links is a call."""

    def __init__(self, program):
        code, self.stacks, self.durations, self.history = {}, Counter(), defaultdict(list), []
        for line in tool("objdump", "-d", "-Mno-aliases", program).splitlines():
            if found := re.fullmatch(r"\w+ <(\w+)>:", line):
                function = plain(found[1])
            elif found := re.match(r" +(\w+):\t(\w+) +\t(.*)", line):
                links = re.match(r"c\.jalr|jalr?\t(ra|t0)", found[3])
                code[int(found[1], 16)] = function, len(found[2]) // 2, links
        self.ran = logged_addresses(program)
        self.edges = Counter((at, to) for at, to in zip(self.ran, self.ran[1:]) if to != at + code[at][1])
        frames = []
        for time, (address, following) in enumerate(zip(self.ran, [*self.ran[1:], None]), 1):
            function, size, links = code[address]
            self.stacks[";".join([*(frame[0] for frame in frames), function])] += 1
            if frames and following == frames[-1][1]:
                _, _, callee, start = frames.pop()
                self.durations[callee].append(time - start)
                self.history.append(f"return from {function}")
            elif links:
                frames.append((function, address + size, code[following][0], time))
                self.history.append(f"call {code[following][0]}")

    def cost(self, wanted):
        return sum(count for stack, count in self.stacks.items() if wanted(stack.split(";")))


@pytest.fixture(scope="module", params=["ntrace-returns", "etrace"])
def runs(request, build, tmp_path_factory):
    def run(rounds):
        folder = tmp_path_factory.mktemp("links")
        program = folder / "links"
        subprocess.run([*COMPILE, "-static", "-Os", "-msave-restore", f"-DROUNDS={rounds}", SOURCE, "-lgcc",
                        "-o", program], check=True)
        log = run_program(build, folder / "log", [program], sysroot=SYSROOT)
        buffer = write_buffer(build, folder / "trace.bin", log, ENCODERS[request.param].but(sync_bytes=100))
        return buffer, Truth(program)
    # The second build differs in a constant alone, so one ELF file serves for both.
    return run(12), run(18)


def output(coretrail, buffer, *job):
    return coretrail(*buffer.command(*job, "--strict")).stdout


def test_flame_graph(coretrail, runs):
    buffer, truth = runs[0]
    stacks = Counter()
    for line in output(coretrail, buffer, "export", "--format=folded", "-o", "-").splitlines():
        stacks[plain(line.split()[0]).removeprefix("cpu0;")] += int(line.split()[1])
    assert stacks == truth.stacks
    assert stacks["_start;main;consume;produce"] and stacks["_start;main;recurse;__riscv_save"]


@pytest.mark.parametrize("encoder", ["ntrace-history", "ntrace-returns", "etrace"])
def test_interrupts_leave_stacks_whole(coretrail, build, tmp_path, encoder):
    """Some come straight after an indirect branch, whose target then shows only when the handler returns."""
    program = tmp_path / "riscv"
    subprocess.run([*COMPILE, "-static", "-march=rv32imac", "-mabi=ilp32", "-Wl,-Ttext=0x40800000",
                    SOURCE.with_name("riscv.c"), "-o", program], check=True)
    log = run_program(build, tmp_path / "log", [program], sysroot=SYSROOT)

    def results(period):
        buffer = write_buffer(build, tmp_path / "trace.bin", log,
                              ENCODERS[encoder].but(interrupt_period=period))
        lines = output(coretrail, buffer, "export", "--format=folded", "-o", "-").splitlines()
        rows = json.loads(output(coretrail, buffer, "calls", "--json"))["functions"]
        return ({line for line in lines if "trap_handler" not in line},
                {(row["name"], row["calls"], row["cut"]) for row in rows
                 if row["name"] != "trap_handler" and row["binary"] != "[exception]"})

    for calm, busy in zip(results(0), results(37)):
        assert len(calm) > 3 and calm == busy


def test_calls(coretrail, runs):
    buffer, truth = runs[0]
    rows = {row["name"]: row for row in json.loads(output(coretrail, buffer, "calls", "--json"))["functions"]}
    for name in "main", "recurse", "tail_call", "leaf", "consume", "produce":
        durations = truth.durations[name]
        assert [rows[name][key] for key in ("calls", "total", "min", "max", "cut")] == [
            len(durations), sum(durations), min(durations), max(durations), 0], name


def test_last(coretrail, runs):
    buffer, truth = runs[0]
    text = plain(output(coretrail, buffer, "last", "-n", "200"))
    history = re.findall(r"^ +((?:call|return from) \w+)", text, re.M)
    assert len(history) > 150 and history == truth.history[-len(history):]
    stack = re.findall(r"#\d+ +(\w+)", output(coretrail, buffer, "last", "--before", "produce"))
    assert stack == ["produce", "consume", "main", "_start"]


def test_diff(coretrail, runs):
    (before, old), (after, new) = runs
    rows = coretrail("diff", *before.options, before.path, after.path).stdout
    for name in "recurse", "leaf", "consume", "produce":
        own, inclusive, calls = zip(*((truth.cost(lambda stack: stack[-1] == name),
                                       truth.cost(lambda stack: name in stack),
                                       len(truth.durations[name])) for truth in (old, new)))
        figures = [figure for was, now in (own, inclusive, calls) for figure in (f"{now - was:+}", str(now))]
        assert [*figures, name] in map(str.split, rows.splitlines())


def test_coverage(coretrail, runs):
    buffer, truth = runs[0]
    text = output(coretrail, buffer, "export", "--format=lcov", "-o", "-")
    counts = {name: len(truth.durations[name]) for name in ("main", "recurse", "tail_call", "leaf")}
    assert {name: int(count) for count, name in re.findall(r"FNDA:(\d+),(\w+)", text)} == counts
    line = 1 + SOURCE.read_text().splitlines().index("    if (depth)")
    deeper = counts["recurse"] - counts["tail_call"]  # main calls each as often
    assert sorted(map(int, re.findall(rf"BRDA:{line},0,\d,(\d+)", text))) == [counts["tail_call"], deeper]
    assert f"\nDA:{line + 1},{deeper}\n" in text


def test_profiles(coretrail, runs):
    buffer, truth = runs[0]
    text = output(coretrail, buffer, "profile", "--format=bolt", "--binary=links", "-o", "-")
    assert {(int(source, 16), int(target, 16)): int(count)
            for source, target, count in re.findall(r"B (\w+) (\w+) (\d+)", text)} == truth.edges
    text = output(coretrail, buffer, "profile", "--format=llvm", "--binary=links", "-o", "-")
    entries = dict(re.findall(r"^(\w+):\d+:(\d+)", text, re.M))
    assert all(int(entries[name]) == len(truth.durations[name]) for name in ("recurse", "tail_call", "leaf"))
