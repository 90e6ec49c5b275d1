"""Counts files: their layout, merging and sharding."""
import itertools
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from profiles import counts_file, number, sealed, tool

ID = b"\7" * 16
LARGEST = 2 ** 64 - 1


@pytest.fixture
def merge(coretrail, tmp_path):
    """merge(*FILES) takes and gives the bytes of counts files."""
    def run(*files, arguments=(), **options):
        for index, data in enumerate(files):
            (tmp_path / str(index)).write_bytes(data)
        return coretrail("merge", "-o", "-", *arguments, *range(len(files)), cwd=tmp_path, binary=True,
                         **options)
    return run


def random_counts(chance, size):
    starts = (4 * chance.randrange(2 * size) for _ in range(size))
    return Counter({(start, start + 4 * chance.randrange(2)): chance.randrange(1, 1 << 40)
                    for start in starts})


def test_any_order_and_grouping_gives_the_documented_bytes(merge):
    chance = random.Random(1)
    runs, edges = ([random_counts(chance, 50) for _ in range(3)] for _ in range(2))
    plain = (b"/lib", b"", {(8, 12): 3}, {(12, 4): 2})
    files = [counts_file([(b"/b/app", ID, runs[0], edges[0]), plain], missing=[b"/y"], gaps=1),
             counts_file([(b"/a/app", ID + bytes(4), runs[1], edges[1])], missing=[b"/x", b"/y"], gaps=2),
             counts_file([(b"/c/app", ID, runs[2], edges[2])])]
    expected = counts_file([(b"/a/app", ID, sum(runs, Counter()), sum(edges, Counter())), plain],
                           missing=[b"/x", b"/y"], gaps=3)
    for first, second, third in itertools.permutations(files):
        assert merge(first, second, third).stdout == expected
        assert merge(first, merge(second, counts_file([]), third).stdout).stdout == expected
    assert b"3 gaps; 2 binaries missing" in merge(*files).stderr
    assert b"--strict" in merge(*files, arguments=["--strict"], status=1).stderr


def test_weights_multiply_and_sums_stop_at_the_largest(merge):
    def file(small, large):
        return counts_file([(b"/app", ID, {(0, 0): small, (4, 4): large}, {})])
    assert merge(file(5, 2 ** 62), arguments=["--weighted-input=9,0"]).stdout == file(50, LARGEST)


def test_a_pipe_and_one_binary(merge):
    kept, dropped = (b"/a", b"", {(0, 4): 1}, {}), (b"/b", ID, {(0, 8): 1}, {})
    assert merge(arguments=["--binary=a", "-"],
                 input=counts_file([kept, dropped])).stdout == counts_file([kept])


def test_a_thousand_files_merge_in_the_memory_of_a_few(build, tmp_path):
    chance = random.Random(2)
    parts = [random_counts(chance, 4000) for _ in range(4)]
    for index, runs in enumerate(parts):
        (tmp_path / str(index)).write_bytes(counts_file([(b"/app", ID, runs, {})]))

    def peak_kilobytes(count):
        arguments = ["coretrail", "merge", "-qo", tmp_path / "sum",
                     *(tmp_path / str(i % 4) for i in range(count))]
        unquarantined = {"ASAN_OPTIONS": "quarantine_size_mb=0"}
        _, status, usage = os.wait4(os.posix_spawn(build / "coretrail", arguments, unquarantined), 0)
        assert status == 0
        return usage.ru_maxrss

    # Holding every file's counts would take over 100 MB more. A child starts with its parent's peak.
    assert peak_kilobytes(8) + 20_000 > peak_kilobytes(1000)
    total = {pair: 250 * count for pair, count in sum(parts, Counter()).items()}
    assert (tmp_path / "sum").read_bytes() == counts_file([(b"/app", ID, total, {})])


SOUND = counts_file([(b"/app", ID, {(0, 4): 1}, {(4, 0): 1})])
ONE_BINARY = bytes(9) + b"\1\1a\0\0\0"
DAMAGED = {
    "cut": SOUND[:-1], "flipped": SOUND[:-6] + b"\2" + SOUND[-5:], "header only": SOUND[:12],
    "trailing bytes": sealed(SOUND[12:-4] + b"\0"), "long number": sealed(bytes(2) + b"\xff" * 10 + bytes(8)),
    "huge list": sealed(ONE_BINARY + number(2 ** 60)), "backward run": sealed(ONE_BINARY + b"\1\x08\1\1\0\0"),
    "zero count": sealed(ONE_BINARY + b"\1\0\0\0\0\0"),
    "repeat": sealed(ONE_BINARY + b"\2" + b"\0\0\1\0" * 2 + b"\0"),
    "binary twice": counts_file([(b"/a", ID, {}, {}), (b"/b", ID, {}, {})]),
    "long build ID": counts_file([(b"/a", bytes(21), {}, {})]),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_refused(merge, name):
    result = merge(SOUND, DAMAGED[name], status=1)
    assert b"1 is damaged" in result.stderr and not result.stdout


def test_other_files_are_named_for_what_they_are(merge):
    assert b"version 3" in merge(sealed(b"", version=3), status=1).stderr
    assert b"not a counts file" in merge(b"PERFILE2" + bytes(100), status=1).stderr
    assert b"not a counts file" in merge(b"", status=1).stderr
    merge(status=2)


def check_sharding(coretrail, merge, capture, shards, env=None):
    def counts(*arguments):
        return coretrail(*capture.command("profile", "--format=counts", "-o", "-", *arguments),
                         binary=True, env=env).stdout
    whole = counts()
    parts = [counts(f"--shard={index}/{len(shards)}") for index in shards]
    assert whole not in parts
    assert merge(*parts).stdout == whole


@pytest.mark.parametrize("shards", [range(1, 3), range(7)], ids=str)
@pytest.mark.parametrize("shape", ["thread-ete", "thread-etmv4", "retstack", "speculative", "shared-sink",
                                   "aux-samples"])
def test_shards_merge_to_the_bytes_of_one_run(coretrail, merge, captured, shape, shards):
    check_sharding(coretrail, merge, captured(shape, repeat=3), shards)


@pytest.mark.parametrize("shape", ["thread-ete", "thread-etmv4", "retstack", "speculative", "default"])
def test_shards_divide_one_buffer(coretrail, merge, captured, shape):
    capture = captured(shape, record_bytes=1 << 30, sync_bytes=1024)
    check_sharding(coretrail, merge, capture, range(5), env={"CORETRAIL_CHUNK_BYTES": "700"})


@pytest.mark.parametrize("name", ["thread-etmv4", "system-wide"])
def test_shards_of_the_corpus(coretrail, merge, emulated, name):
    check_sharding(coretrail, merge, emulated(name), range(1, 14))


def test_the_recipe_for_gnu_parallel(coretrail, captured, workload, tmp_path):
    tool("parallel", "--version")
    manual = (Path(__file__).resolve().parents[2] / "docs" / "profiles.md").read_text()
    recipe = re.search(r"```sh\n(parallel .*?)```", manual, re.DOTALL)[1]
    capture = captured("system-wide")
    for name, target in {"perf.data": capture.data, ".debug": capture.cache, "app": workload}.items():
        (tmp_path / name).symlink_to(target)
    tool("sh", "-ec", recipe, cwd=tmp_path,
         env={**coretrail.environment, "HOME": str(tmp_path),
              "PATH": f"{coretrail.path.resolve().parent}:{os.environ['PATH']}"})
    whole = coretrail(*capture.command("profile", "--format=llvm", "--binary", workload, "-o", "-")).stdout
    assert (tmp_path / "app.prof").read_text() == whole
