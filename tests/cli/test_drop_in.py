"""Tools that run `perf` themselves work unchanged when that name leads to coretrail."""
import os
import re
from pathlib import Path

import pytest
from profiles import tool

LLVM = Path("/usr/lib/llvm-19/bin")
ROUNDS = 20000
SOURCE = f"""
volatile int sum;
__attribute__((noinline)) void often(void) {{ sum += 1; }}
__attribute__((noinline)) void seldom(void) {{ sum += 2; }}
void (*volatile table[2])(void) = {{seldom, often}};
int main(void)
{{
    for (int i = 0; i < {ROUNDS}; i++)
        table[i % 10 != 0]();
}}
"""


@pytest.fixture(scope="module")
def program(cross_compile, tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / "split.c"
    source.write_text(SOURCE)
    return cross_compile(source, "-Wl,-q")


@pytest.fixture(params=["thread-ete", "system-wide"])
def capture(request, program, run_emulated, record):
    return record(run_emulated(program), shape=request.param)


@pytest.fixture
def run_with_perf(coretrail, capture, tmp_path):
    (tmp_path / "perf").symlink_to(coretrail.path.resolve())
    (tmp_path / ".debug").symlink_to(capture.cache)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    return lambda name, *arguments: tool(LLVM / name, *arguments, env=environment, cwd=tmp_path)


@pytest.fixture
def sampled(coretrail, capture, tmp_path):
    coretrail(*capture.command("inject", "--itrace=i997il64", "--strip", "-o", tmp_path / "sampled.data"))
    return tmp_path / "sampled.data"


def calls_in_stacks(coretrail, capture):
    """How often the sampled branch stacks enter each of the two functions."""
    text = coretrail(*capture.command("script", "--itrace=i997il64", "-F", "brstacksym")).stdout
    counts = {name: len(re.findall(rf"main\+\w+/{name}\+0x0/", text)) for name in ("often", "seldom")}
    assert counts["seldom"] > 100 and counts["often"] / counts["seldom"] == pytest.approx(9, rel=0.1)
    return counts


def test_llvm_profgen(coretrail, capture, program, sampled, run_with_perf, tmp_path):
    run_with_perf("llvm-profgen", f"--binary={program}", f"--perfdata={sampled}", "--format=text",
                  "--output=out")
    entries = re.findall(r"^(often|seldom):\d+:(\d+)$", (tmp_path / "out").read_text(), re.M)
    assert {name: int(count) for name, count in entries} == calls_in_stacks(coretrail, capture)


@pytest.mark.parametrize("direct", [False, True], ids=["injected", "itrace"])
def test_perf2bolt(coretrail, capture, program, sampled, run_with_perf, tmp_path, direct):
    source = ["-p", capture.data, "--itrace=i997il64"] if direct else ["-p", sampled]
    run_with_perf("perf2bolt", program, *source, "-o", "out")
    calls = re.findall(r"^1 main \w+ 1 (often|seldom) 0 0 (\d+)$", (tmp_path / "out").read_text(), re.M)
    assert {name: int(count) for name, count in calls} == calls_in_stacks(coretrail, capture)
