"""profile on branch stacks, on kernels, and on trace that is interrupted."""
import dataclasses
import re
import shutil
import struct
from collections import Counter

import pytest
from profiles import locator, read_bolt, read_llvm
from tracegen.capture import Capture
from tracegen.emulate import SHAPES, write_capture
from tracegen.random_run import random_run

EM_X86_64 = 62


def bolt(coretrail, capture, binary, *arguments, **options):
    command = capture.command("profile", "--format=bolt", "--binary", binary, "-o", "-", *arguments)
    return read_bolt(coretrail(*command, **options).stdout)


@pytest.fixture(scope="module")
def stacks(coretrail, captured, tmp_path_factory):
    """A capture that holds only samples with branch stacks, and the one that it was made from."""
    source = captured("paused")
    injected = Capture(tmp_path_factory.mktemp("stacks"), source.cache)
    coretrail(*source.command("inject", "--itrace=L16", "-o", injected.data))
    return injected, source


def true_counts(coretrail, source, binary):
    locate, runs, branches = locator(coretrail, source), Counter(), Counter()

    def own(tid, address):
        name, address = locate(tid, address)
        return address if name == binary else 0
    for sample in source.samples():
        entries = [(own(sample.tid, source), own(sample.tid, target)) for source, target in sample.branches]
        branches.update(entry for entry in entries if any(entry))
        runs.update((older[1], newer[0]) for newer, older in zip(entries, entries[1:]) if newer[0])
    return runs, branches


def test_branch_stacks_count_as_their_samples(coretrail, stacks, workload):
    injected, source = stacks
    expected = true_counts(coretrail, source, workload.name)
    assert expected[0].total() > 20 and bolt(coretrail, injected, workload.name) == expected


def test_branch_stacks_of_code_that_is_not_decoded(coretrail, stacks, workload, tmp_path):
    injected, source = stacks
    foreign = dataclasses.replace(injected, cache=shutil.copytree(injected.cache, tmp_path / "cache"))
    for file in foreign.cache.rglob("elf"):
        data = file.read_bytes()
        file.write_bytes(data[:18] + struct.pack("<H", EM_X86_64) + data[20:])
    assert bolt(coretrail, foreign, workload.name) == true_counts(coretrail, source, workload.name)

    def entries(capture):
        command = capture.command("profile", "--format=llvm", "--binary", workload.name, "-o", "-")
        return read_llvm(coretrail(*command).stdout)[0]
    assert entries(foreign) == entries(injected)


def test_shards_of_branch_stacks(coretrail, stacks, tmp_path):
    for name, shard in {"whole": "1/1", "a": "1/2", "b": "2/2"}.items():
        coretrail(*stacks[0].command("profile", "--format=counts", f"--shard={shard}", "-o", tmp_path / name))
    merged = coretrail("merge", "-o", "-", "a", "b", cwd=tmp_path, binary=True).stdout
    assert merged == (tmp_path / "whole").read_bytes() != (tmp_path / "a").read_bytes()


@pytest.mark.parametrize("shape", ["thread-ete", "retstack", "speculative", "shared-sink"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_programs_in_small_pieces(build, coretrail, shape, seed, tmp_path):
    run = random_run(tmp_path, seed, wide=seed == 2, steps=5000)
    capture = write_capture(build, tmp_path, [run], SHAPES[shape].but(seed=seed, sync_bytes=40, quantum=300))
    command = capture.command("profile", "--format=bolt", "--binary=random", "-o", "-")
    result = coretrail(*command, env={"CORETRAIL_CHUNK_BYTES": "128"})
    assert read_bolt(result.stdout)[1] == {edge[1:]: count for edge, count in capture.edges().items()}
    assert f"attributed {sum(capture.instructions().values())} of" in result.stderr
    assert result.stdout == coretrail(*command, "-j1").stdout


PROGRAM = """\
record per-cpu kernel context-ids
thread 100 app
code app
    function main
        nop
    test: cbz x0, main
    after: nop
    middle: nop
    back: b main
code vmlinux kind=kernel at=0xffff800080000000 unmapped
    function vector
        nop
    wait: cbz x0, vector
    iret: eret
map vmlinux at=0xffffa00012340000
thread 101 pid=100
trace tid=100
    start main cid=100
"""
INTERRUPT = "exception irq middle, enter 0xffffa00012340000 el=1 cid=100, atoms ENE, enter middle cid=100"


@pytest.mark.parametrize("packets, runs, branches", [
    ("atoms N, sync after cid=100, atoms E N", "main-back main-test", "back-main"),
    ("atoms N, on, enter after cid=100, atoms E", "main-test after-back", ""),
    ("atoms N, overflow, start after cid=100, atoms E", "main-test after-back", ""),
    ("atoms E, overflow, start after cid=100, atoms E", "main-test after-back", ""),
    ("atoms N, enter after cid=101, atoms E", "main-test after-back", ""),
    (f"atoms N, {INTERRUPT}, atoms E", "main-after middle-back", ""),
], ids=["sync", "pause", "gap", "gap after a branch", "thread switch", "interrupt"])
def test_only_unbroken_execution_makes_a_run(coretrail, assemble, packets, runs, branches):
    capture = assemble(PROGRAM + "".join(f"    {packet}\n" for packet in packets.split(", ")))

    def pairs(text):
        return Counter(tuple(map(capture.labels.get, pair)) for pair in re.findall(r"(\w+)-(\w+)", text))
    assert bolt(coretrail, capture, "app") == (pairs(runs), pairs(branches))


def test_a_moved_kernel_is_counted_at_its_own_addresses(coretrail, assemble):
    capture = assemble(PROGRAM + "".join(f"    {packet}\n" for packet in f"atoms N, {INTERRUPT}".split(", ")))
    vector, wait, iret = (0xffff800080000000 + offset for offset in (0, 4, 8))
    assert bolt(coretrail, capture, capture.folder / "binaries" / "vmlinux") == (
        {(vector, wait): 1, (vector, iret): 1}, {(wait, vector): 1})
