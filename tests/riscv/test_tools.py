"""coretrail and perf on the files that the firmware writes."""
import re
import shutil
import subprocess
from collections import Counter

import pytest

from . import cost, emulator, truth
from .emulator import ANY, CALL_STACK, COND, CYCLES, HW_INDEX, KERNEL, USER, Event


@pytest.fixture(scope="module")
def demo(build, make):
    make("ctr-demo")
    return build / "ctr/perf.data"


@pytest.fixture(scope="module")
def samples(demo):
    return emulator.read_perf_data(demo)[0]


@pytest.fixture(scope="module")
def demo_code(demo):
    return truth.disassemble(demo.with_name("demo.elf"))


def runs(sample):
    """The first and last address of what ran between each two branches, oldest first."""
    oldest_first = sample.branches[::-1]
    return [(earlier.target, later.source) for earlier, later in zip(oldest_first, oldest_first[1:])]


def walk(code, first, last):
    while first <= last:
        yield first
        first += code[first].size


def rows(text):
    return [line.split() for line in text.splitlines() if line.strip() and not line.startswith("#")]


def test_demo_samples_three_preempted_tasks(demo, samples, demo_code):
    assert len(samples) >= 1000 and emulator.read_perf_data(demo)[1] == []
    assert sum(earlier.tid != later.tid for earlier, later in zip(samples, samples[1:])) > 20
    functions = {(sample.tid, demo_code[branch.source].function)
                 for sample in samples for branch in sample.branches}
    assert {tid for tid, _ in functions} == {1, 2, 3}
    assert len(functions) == len({function for _, function in functions})


def test_script_prints_the_recorded_branches(coretrail, demo, samples):
    printed = rows(coretrail("script", "-i", demo, "-F", "tid,brstack").stdout)
    assert [(int(tid), [entry.split("/")[:2] for entry in entries]) for tid, *entries in printed] == [
        (sample.tid, [[hex(branch.source), hex(branch.target)] for branch in sample.branches])
        for sample in samples]


@pytest.mark.parametrize("fields", ["tid,brstack",
                                    "comm,tid,cpu,time,period,event,ip,sym,symoff,dso,brstacksym"])
def test_script_equals_perf(coretrail, perf, demo, fields):
    arguments = "script", "-i", demo, "-F", fields
    assert coretrail(*arguments).stdout == perf(*arguments).stdout


@pytest.mark.parametrize("events, options", [
    ([Event(ANY | USER | KERNEL | HW_INDEX)], {"depth": 256, "injected": [1, 77 << 16 | cost.CYCLES_VALID]}),
    ([Event(ANY | KERNEL), Event(COND, 307, CYCLES)], {"harts": 2}),
    ([Event(CALL_STACK)], {"buffer_size": 800}),
])
def test_script_equals_perf_on_other_recordings(coretrail, perf, record, events, options):
    run = record(*events, tasks=3, time_slice=20000, **options)
    arguments = "script", "-i", run.path, "-F", "tid,cpu,event,brstack"
    text = coretrail(*arguments).stdout
    assert text == perf(*arguments).stdout
    assert len(rows(text)) == len(run.samples)


def test_the_system_perf_reads_the_file(demo, samples, tmp_path):
    """Older versions refuse more than perf 7.2 does."""
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    text = subprocess.check_output(["perf", "script", "-i", demo, "-F", "ip"], text=True, cwd=tmp_path)
    assert [int(ip, 16) for ip in text.split()] == [sample.ip for sample in samples]


def test_script_knows_the_lengths_of_instructions(coretrail, demo, samples, demo_code):
    lengths = re.findall(r"ilen: (\d+)", coretrail("script", "-i", demo, "-F", "ip,insnlen").stdout)
    assert list(map(int, lengths)) == [demo_code[sample.ip].size for sample in samples]
    assert set(lengths) == {"2", "4"}


def test_script_lists_the_instructions_between_branches(coretrail, demo, samples, demo_code):
    text = coretrail("script", "-i", demo, "-F", "ip,brstackinsnlen").stdout
    listed = [(int(address, 16), int(size))
              for address, size in re.findall(r"\t(\w{16})\t.*ilen: (\d+)", text)]
    expected = []
    for sample in samples:
        if sample.branches:
            newest, oldest = sample.branches[0], sample.branches[-1]
            rest = [(newest.target, sample.ip)] * (newest.source != sample.ip)
            for run in [(oldest.source, oldest.source), *runs(sample), *rest]:
                expected += [(address, demo_code[address].size) for address in walk(demo_code, *run)]
    assert listed == expected


def test_report_counts_samples_and_branches_by_function(coretrail, demo, samples, demo_code):
    def report(*options):
        text = coretrail("report", "-i", demo, "--stdio", "-n", *options).stdout
        return {tuple(row[3::2]): int(row[1]) for row in rows(text)}

    assert report("--no-branch-stack", "--sort", "symbol") == Counter(
        (demo_code[sample.ip].function,) for sample in samples)
    assert report("--sort", "symbol_from,symbol_to") == Counter(
        (demo_code[branch.source].function, demo_code[branch.target].function)
        for sample in samples for branch in sample.branches)


def test_report_follows_all_256_branches(coretrail, record):
    run = record(Event(ANY, 20011), depth=256)
    assert [len(sample.branches) for sample in run.samples] == [256]
    text = coretrail("report", "-i", run.path, "--stdio", "--branch-history", "--max-stack", "1024").stdout
    assert text.count("first") >= 2 * 256


def test_profile_counts_each_instruction_and_branch(coretrail, demo, samples, demo_code, tmp_path):
    output = tmp_path / "ranges"
    result = coretrail("profile", "-i", demo, "--format=llvm-ranges", "--binary", "demo.elf", "--strict",
                       "-o", output)
    instructions, branches = Counter(), Counter()
    for first, arrow, second, count in re.findall(r"(\w+)-(>?)(\w+):(\d+)", output.read_text()):
        ends = int(first, 16), int(second, 16)
        if arrow:
            branches[ends] += int(count)
        else:
            instructions.update(dict.fromkeys(walk(demo_code, *ends), int(count)))
    assert branches == Counter(branch[:2] for sample in samples for branch in sample.branches)
    assert instructions == Counter(address for sample in samples for run in runs(sample)
                                   for address in walk(demo_code, *run))
    assert f"attributed {instructions.total()} of {instructions.total()} instructions" in result.stderr


def test_profile_for_a_compiler_names_functions_and_indirect_callees(coretrail, demo, tmp_path):
    elf = demo.with_name("demo.elf")
    coretrail("profile", "-i", demo, "--format=llvm", "--binary", elf, "-o", tmp_path / "prof")
    text = (tmp_path / "prof").read_text()
    assert {"quicksort", "is_prime", "ascending"} <= set(re.findall(r"^(\w+):\d+:\d+$", text, re.M))
    assert re.search(r"^ [\d.]+: \d+ ascending:\d+ descending:\d+$", text, re.M)
