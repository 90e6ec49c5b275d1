"""Output is the same bytes for any number of threads and any size of chunk."""
import hashlib

import pytest

JOBS = [
    ["stat", "--json"],
    ["dump", "--ranges"],
    ["script", "--itrace=b"],
    ["script", "--itrace=i97ig16l16", "-F", "+brstack"],
    ["inject", "--itrace=i1000il64", "-o", "output"],
    ["profile", "--format=bolt", "--binary", "workload", "-o", "output"],
    ["export", "--format=folded", "-o", "output"],
]
SHAPES = {
    "thread-ete": {},
    "thread-etmv4": {"record_bytes": 20_000},
    "retstack": {},
    "speculative": {"cycle_threshold": 16},
    "system-wide": {},
    "shared-sink": {"seed": 1},
    "sampled": {},
}
SPLITS = [(1, 1 << 30), (2, 300), (3, 5001), (1, 1024)]  # threads, and bytes in a chunk
SAME_CHUNKS = [(1, 300), (2, 300), (3, 300)]  # for sources that share a sink, and take turns by the chunk


def digests(coretrail, command, folder, splits):
    found = set()
    for threads, chunk in splits:
        result = coretrail(*command, f"--jobs={threads}", env={"CORETRAIL_CHUNK_BYTES": str(chunk)},
                           binary=True,
                           cwd=folder)
        output = (folder / "output").read_bytes() if "output" in command else result.stdout
        assert output
        found.add((hashlib.sha1(output).hexdigest(), result.stderr))
    return found


@pytest.mark.parametrize("job", JOBS, ids=lambda job: " ".join(job[:2]))
@pytest.mark.parametrize("shape", SHAPES)
def test_generated(shape, job, captured, coretrail, tmp_path):
    capture = captured(shape, sync_bytes=256, **SHAPES[shape])
    takes_turns = shape == "shared-sink" and job[0] == "dump"
    splits = SAME_CHUNKS if takes_turns else SPLITS
    assert len(digests(coretrail, capture.command(*job), tmp_path, splits)) == 1


@pytest.mark.parametrize("job", [["stat", "--json"], ["dump", "--ranges"], ["script", "--itrace=i1000il16"]],
                         ids=lambda job: job[0])
@pytest.mark.parametrize("name", ["bugfix-exact-match", "juno_r1_1", "ete_spec_1", "src_addr"])
def test_snapshots(name, job, corpus, coretrail, tmp_path):
    """Real trace has gaps, and syncs in awkward places."""
    folder = corpus / "snapshots" / name
    splits = SAME_CHUNKS if name == "juno_r1_1" and job[0] != "stat" else SPLITS[:2]
    assert len(digests(coretrail, [*job, "-i", folder], tmp_path, splits)) == 1


def test_history_is_cut_at_the_same_step(assemble, coretrail, tmp_path):
    """A sample falls in each step, and so also in the last one of a chunk."""
    capture = assemble("""record per-cpu timestamps context-ids sample-period=1000
code app
    function main
        b main
trace time=1000000
    start main cid=100
    timestamp 1000
    repeat 2000 atoms E
    timestamp 201000
""" + "".join(f"sample main time={time}\n" for time in range(1050, 201000, 1300)))
    job = capture.command("script", "--itrace=L", "-F", "time,ip,brstack")
    assert len(digests(coretrail, job, tmp_path, [*SPLITS, (1, 16)])) == 1
