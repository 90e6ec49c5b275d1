"""profile's address formats against the emulator's truth, and how it chooses binaries and fails."""
import os
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from profiles import counts_file, locator, per_instruction, read_bolt, read_lists
from tracegen.elf import Elf


def check_bolt_against_truth(coretrail, capture, folder):
    result = coretrail(*capture.command("profile", "--format=bolt", "-o", folder))
    locate, expected = locator(coretrail, capture), defaultdict(Counter)
    for (tid, *ends), count in capture.edges().items():
        (source_name, source), (target_name, target) = (locate(tid, address) for address in ends)
        if source_name == target_name:
            expected[source_name][source, target] += count
        else:
            expected[source_name][source, 0] += count
            expected[target_name][0, target] += count
    found = {file.stem: read_bolt(file.read_text()) for file in folder.iterdir()}
    assert {name: branches for name, (_, branches) in found.items() if branches} == expected
    instructions = sum(capture.instructions().values())
    assert sum(per_instruction(runs).total() for runs, _ in found.values()) == instructions
    assert f"attributed {instructions} of {instructions} instructions (100.0%)" in result.stderr
    return locate, found


@pytest.mark.parametrize("shape",
                         ["thread-ete", "thread-etmv4", "retstack", "system-wide", "paused", "aux-samples"])
def test_bolt_equals_the_truth(coretrail, captured, shape, tmp_path):
    capture = captured(shape)
    locate, found = check_bolt_against_truth(coretrail, capture, tmp_path / "out")
    expected = defaultdict(Counter)
    for (tid, start, end), count in capture.blocks().items():
        name, first = locate(tid, start)
        expected[name][first, first + end - start - 4] += count
    for name, (runs, _) in found.items():
        assert per_instruction(runs) == per_instruction(expected[name])


@pytest.mark.parametrize("name", ["small", "thread-ete", "thread-etmv4", "retstack", "system-wide", "paused",
                                  "aux-samples"])
def test_bolt_equals_the_truth_of_the_corpus(coretrail, emulated, name, tmp_path):
    check_bolt_against_truth(coretrail, emulated(name), tmp_path / "out")


def test_autofdo_agrees_with_simpleperf(coretrail, corpus):
    program = Path(os.environ.get("CORETRAIL_ETM_TEST_LOOP", corpus / "android" / "etm_test_loop"))
    if not program.exists():
        pytest.skip("needs etm_test_loop from simpleperf's test data; CORETRAIL_ETM_TEST_LOOP names it")
    output = coretrail("profile", "-i", corpus / "android" / "perf_etm.data", "--format=autofdo", "--binary",
                       program,
                       "-o", "-").stdout
    runs, _, branches = read_lists(output)
    their_runs, _, their_branches = read_lists((corpus / "android" / "perf_inject.data").read_text())
    # simpleperf gives every indirect branch the target 0.
    indirect = {source for source, target in their_branches if not target}
    assert {(source, 0 if source in indirect else target): count
            for (source, target), count in branches.items()} == their_branches
    assert per_instruction(runs) == per_instruction(their_runs)


@pytest.fixture(scope="module")
def fixed(cross_compile, run_emulated, record):
    """A program whose first segment is not at 0, and its capture."""
    program = cross_compile("tests/programs/guided.c", "-no-pie")
    return program, record(run_emulated(program))


def profile(coretrail, capture, format, binary, *arguments, **options):
    return coretrail(*capture.command("profile", f"--format={format}", "--binary", binary, "-o", "-",
                                      *arguments),
                     **options)


def test_each_format_has_its_consumers_addresses(coretrail, fixed):
    program, capture = fixed
    runs, branches = read_bolt(profile(coretrail, capture, "bolt", program).stdout)
    assert sum(count for (_, target), count in branches.items()
               if target == Elf(program).symbols()["rare"]) == 2000
    arriving = {pair: count for pair, count in branches.items() if pair[1]}
    assert read_lists(profile(coretrail, capture, "llvm-ranges", program).stdout) == [runs, arriving]

    def rebased(counts):
        base = Elf(program).code()[0].address
        return {(first - base, second and second - base): count
                for (first, second), count in counts.items() if first}
    assert read_lists(profile(coretrail, capture, "autofdo", program).stdout) == [rebased(runs), {},
                                                                                  rebased(branches)]


def test_every_way_to_name_a_binary(coretrail, fixed, tmp_path):
    program, capture = fixed
    copy = shutil.copy(program, tmp_path / "renamed")
    names = (program, program.name, copy, Elf(program).build_id.hex())
    assert len({profile(coretrail, capture, "bolt", name).stdout for name in names}) == 1
    assert program.name in profile(coretrail, capture, "bolt", "other", status=1).stderr


def test_a_rebuilt_file_is_pointed_out(coretrail, fixed, workload, tmp_path):
    program, capture = fixed
    assert "if it was rebuilt" in profile(coretrail, capture, "bolt", workload, status=1).stderr
    shutil.copy(workload, tmp_path / program.name)
    assert "not the build that ran" in profile(coretrail, capture, "bolt", program.name, cwd=tmp_path).stderr


def test_inputs_add_up_with_weights(coretrail, fixed):
    program, capture = fixed
    once = read_bolt(profile(coretrail, capture, "bolt", program).stdout)
    more = profile(coretrail, capture, "bolt", program, "-i", capture.data,
                   f"--weighted-input=5,{capture.data}")
    assert read_bolt(more.stdout) == tuple({pair: 7 * count for pair, count in each.items()} for each in once)


def test_output_is_the_same_for_any_number_of_jobs(coretrail, captured):
    capture = captured("system-wide")
    assert len({coretrail(*capture.command("profile", "--format=counts", "-o", "-", "-j", jobs),
                          binary=True).stdout
                for jobs in (1, 2, 7)}) == 1


@pytest.mark.parametrize("arguments", [
    "--format=elf -o out", "--format=bolt", "-o out", "--format=bolt -o -",
    "--format=bolt -o out --contexts", "--format=llvm -o out --order=hot",
    "--format=counts -o out --shard=3/2",
    "--format=order -o out --order=cold", "--format=counts -o out --contexts --max-contexts=5",
    "--format=counts -o out --shard=0/0", "--format=counts -o out --shard=1",
    "--format=counts -o out --shard=-1/2",
    "--format=counts -o out --weighted-input=0,a", "--format=counts -o out --weighted-input=1.5,a"])
def test_wrong_usage(coretrail, arguments, tmp_path):
    coretrail("profile", *arguments.split(), status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_no_input_is_replaced(coretrail, fixed, tmp_path):
    program, capture = fixed
    data, local = shutil.copy(capture.data, tmp_path), shutil.copy(program, tmp_path)
    for output in (data, local):
        result = coretrail("profile", "-i", data, "--format=bolt", "--binary", local, "-o", output, status=2)
        assert "is an input" in result.stderr


RUN = {(0x100, 0x108): 1}


def write_folder(coretrail, tmp_path, binaries, **options):
    source = tmp_path / "counts"
    source.write_bytes(counts_file([(path, build_id, RUN, {}) for path, build_id in binaries]))
    source.chmod(0o600)
    return coretrail("profile", "-i", source, "--format=bolt", "-o", tmp_path / "out", **options)


def test_file_names_are_distinct_plain_and_private(coretrail, tmp_path):
    paths = [b"/a/app", b"/b/app", b"/c/app", b"/d/app", b"../../up", b"..", b"/", b"-rf", b"a\x1b[2J\nb",
             b"x" * 4000]
    ids = {b"/a/app": b"\1" * 20, b"/b/app": b"\2" * 20}
    write_folder(coretrail, tmp_path, [(path, ids.get(path, b"")) for path in paths])
    files = list((tmp_path / "out").iterdir())
    assert len(files) == len(paths) and f"app-{'01' * 20}.preagg" in [file.name for file in files]
    assert all(re.fullmatch(r"\w[ -~]*", file.name) for file in files)
    assert not any(file.stat().st_mode & 0o077 for file in [tmp_path / "out", *files])
    result = coretrail("profile", "-i", tmp_path / "counts", "--format=bolt", "--binary=app", "-o", "-",
                       status=1)
    assert "several binaries" in result.stderr and "02" * 20 in result.stderr


def test_a_fifo_in_the_folder_fails_and_leaves_nothing(coretrail, tmp_path):
    (tmp_path / "out").mkdir()
    os.mkfifo(tmp_path / "out" / "b.preagg")
    assert "not a regular file" in write_folder(coretrail, tmp_path, [(b"/a", b""), (b"/b", b"")],
                                                status=1).stderr
    assert os.listdir(tmp_path / "out") == ["b.preagg"]


def test_an_empty_profile_fails_with_its_cause(coretrail, tmp_path):
    (tmp_path / "counts").write_bytes(counts_file([], missing=[b"/opt/server"]))
    result = coretrail("profile", "-i", tmp_path / "counts", "--format=bolt", "-o", tmp_path / "out",
                       status=1)
    assert "/opt/server" in result.stderr and "--buildid-dir" in result.stderr
    assert not (tmp_path / "out").exists()
