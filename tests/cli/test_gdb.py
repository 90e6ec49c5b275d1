"""replay, driven by an unpatched gdb."""
import random
import re
import shlex
import subprocess

import pytest
from pictures import NESTED


@pytest.fixture
def gdb(coretrail):
    def run(program, capture, *commands, options=()):
        server = shlex.join([str(coretrail.path), *capture.command("replay", *options)])
        lines = ["set remotetimeout 600", "set width 0", f"target remote | {server}", *commands]
        return subprocess.run(["gdb-multiarch", "-nx", "-batch", program, *(f"-ex={line}" for line in lines)],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600,
                              env=coretrail.environment, check=True).stdout
    return run


def stacks(output):
    return [re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+)", stack, re.MULTILINE)
            for stack in re.findall(r"^#0 .*\n(?:#[1-9].*\n)*", output, re.MULTILINE)]


@pytest.mark.parametrize("flag", ["-O0", "-O2"])
def test_gdb_goes_back_to_a_breakpoint(gdb, cross_compile, run_emulated, record, flag):
    program = cross_compile(NESTED, flag, "-fno-optimize-sibling-calls")
    output = gdb(program, record(run_emulated(program)), "continue", "break recurse", "reverse-continue",
                 "bt", "p depth", "p $x0", "delete", "break seldom", "reverse-continue", "bt", "delete",
                 "finish", "bt", "reverse-finish", "bt", "tbreak outer", "continue", "next", "next", "bt",
                 "tbreak spin", "reverse-continue", "bt", "reverse-continue")
    assert stacks(output) == [["recurse"] * 6 + ["outer", "main"], ["seldom", "choose", "outer", "main"],
                              ["choose", "outer", "main"], ["outer", "main"], ["outer", "main"],
                              ["spin", "outer", "main"]], output
    assert output.count("No more reverse-execution history") == 2
    assert set(re.findall(r"^\$\d+ = (.*)", output, re.MULTILINE)) == {"<unavailable>"}


def test_stacks_are_the_emulators(gdb, captured, workload):
    capture = captured()
    samples = [sample for sample in capture.samples() if sample.returns]
    ran = {sample.ip: 0 for sample in samples}
    for (_, start, end), count in capture.blocks().items():
        for address in ran:
            ran[address] += count * (start <= address < end)
    chosen = sorted(samples, key=lambda sample: ran[sample.ip])[:4]
    for sample in chosen:
        show = ["reverse-continue", 'echo stack\\n', "frame apply all -q p/x $pc"]
        output = gdb(workload, capture, "set backtrace past-main", "continue", f"break *{sample.ip}",
                     *show * ran[sample.ip], "echo \\n")
        seen = [list(dict.fromkeys(re.findall(r"= (0x\w+)", part))) for part in output.split("stack\n")[1:]]
        assert list(dict.fromkeys(map(hex, [sample.ip, *sample.returns]))) in seen


def test_threads_of_the_chosen_process(gdb, captured, workload):
    capture = captured("system-wide")
    threads = sorted(capture.instructions())
    output = gdb(workload, capture, "info threads", "break jump_out", "continue", "bt", "continue", "bt",
                 "reverse-continue", "bt", options=["--pid", threads[1]])
    assert sorted(map(int, re.findall(r'^[* ] +\d+ +Thread (\d+) "', output, re.MULTILINE))) == threads[1:]
    assert [stack[:2] for stack in stacks(output)] == [["jump_out", "work"]] * 3


def test_any_requests_are_survived(coretrail, captured):
    chance = random.Random(2)
    heads = "? g m Z0, z0, Hg Hc T s c bs bc b X qXfer:threads:read:: qXfer:libraries:read:: qOffsets".split()
    tails = ["", "0", "-1", "ffffffffffffffff", "5500000b30", ",", ";", "\0", "x" * 5000]
    requests = [chance.choice(heads) + ",".join(chance.choices(tails, k=chance.randrange(3)))
                for _ in range(1000)]
    output = coretrail(*captured().command("replay"),
                       input="".join(f"${text}#00" for text in requests) + "$m")
    assert len(re.findall(r"\+\$[^#$]*#[0-9a-f]{2}", output.stdout)) == len(requests)
