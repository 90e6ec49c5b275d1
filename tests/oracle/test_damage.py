"""Damaged copies of a small capture never crash coretrail, hang it or make it print without end."""
import os
import random
import resource
from collections import Counter

from tracegen.capture import Capture

COPIES = int(os.environ.get("CORETRAIL_DAMAGED_COPIES", 200))
CPU_SECONDS = 60
SHAPES = {"thread-ete": {"return_stack": True}, "thread-etmv4": {}, "speculative": {"cycle_threshold": 16},
          "shared-sink": {"cpus": 2}}
JOBS = [["stat"], ["dump"], ["dump", "--ranges"], ["script", "--itrace=i100ig8l8"], ["report", "--stdio"],
        ["inject", "--itrace=i1000il16", "-o", "output"], ["profile", "--format=counts", "-o", "output"],
        ["export", "--format=chrome", "-o", "output"]]


def damage(original, chance):
    data = bytearray(original)
    # The records that describe the trace are a small share of the file, so they get extra attention.
    position = chance.randrange(chance.choice([2000, len(data)]))
    size = min(chance.choice([2, 8, 64]), len(data) - position)
    kind = chance.choice(["bit", "bit", "noise", "zeros", "ones", "cut", "drop"])
    if kind == "bit":
        data[position] ^= 1 << chance.randrange(8)
    elif kind == "cut":
        del data[position:]
    else:
        data[position:position + size] = {"noise": chance.randbytes(size), "zeros": bytes(size),
                                          "ones": b"\xff" * size, "drop": b""}[kind]
    return data


def run_bounded(coretrail, command, folder, limit):
    """The kernel ends a run that takes too long or writes too large a file."""
    def set_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with (folder / "stdout").open("w+b") as output:
        result = coretrail(*command, status=None, cwd=folder, stdout=output, preexec_fn=set_limits)
        output.seek(0)
        text = output.read()
    assert result.returncode in (0, 1) and len(text) < limit, (command, result.returncode, result.stderr)
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    assert result.returncode == 0 or result.stderr, "a failure must say why"
    return result, text


def test_damaged_copies(workload, run_emulated, record, coretrail, tmp_path):
    branches = ["script", "--itrace=b", "-F", "ip,addr"]
    captures = [record(run_emulated(workload, 1), shape=shape, **changes) for shape,
                changes in SHAPES.items()]
    intact = [coretrail(*capture.command(*branches), binary=True).stdout for capture in captures]
    outcomes = Counter()
    for seed in range(COPIES):
        chance, index = random.Random(seed), seed % len(captures)
        copy = Capture(tmp_path, captures[index].cache)
        copy.data.write_bytes(damage(captures[index].data.read_bytes(), chance))
        limit = 50 * len(intact[index])
        result, text = run_bounded(coretrail, copy.command(*branches), tmp_path, limit)
        run_bounded(coretrail, copy.command(*chance.choice(JOBS)), tmp_path, limit)
        outcomes["refused" if result.returncode else "reported" if result.stderr else
                 "unchanged" if text == intact[index] else "silently changed"] += 1
    print(dict(outcomes))
    # Trace has no checksum: a changed atom may lead down another path that the code allows.
    assert outcomes["silently changed"] <= COPIES * 8 // 100, outcomes
    assert outcomes["reported"] and outcomes["refused"]
