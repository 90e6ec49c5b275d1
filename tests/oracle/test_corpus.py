"""The reference captures give their known answers."""
import json
import lzma
import re

import pytest
from tracegen import oracle
from tracegen.capture import branch_counts, plain_lines

EMULATED = ["small", "thread-ete", "thread-etmv4", "retstack", "system-wide", "paused"]
# OpenCSD walks on where trace and code disagree, so only so many of its ranges ran.
WALKED_ON = {"ete_ip": 696, "juno_r1_1": 3289}


def test_snapshots_give_their_ranges(corpus, coretrail):
    references = sorted(corpus.glob("snapshots/*/expected.ranges.xz"))
    assert references
    wrong = []
    for reference in references:
        expected = lzma.decompress(reference.read_bytes()).decode().splitlines()
        result = coretrail("dump", "--ranges", "-i", reference.parent, status=None)
        failed = result.returncode not in ((0,) if expected else (0, 1))
        found, rest = oracle.by_trace_id(result.stdout), iter(expected)
        if reference.parent.name in WALKED_ON:
            is_right = len(found) == WALKED_ON[reference.parent.name] and all(line in rest for line in found)
        else:
            is_right = found == expected
        if failed or not is_right:
            wrong.append(reference.parent.name)
    assert wrong == []


def test_cases_give_their_lines(corpus, coretrail):
    references = sorted(corpus.glob("cases/*/expected.json"))
    assert references
    wrong = []
    for reference in references:
        case = json.loads(reference.read_text())
        result = coretrail("--buildid-dir", "../debug", "script", *case["args"], status=None,
                           cwd=reference.parent)
        if (result.returncode != case["fails"] or
            plain_lines(result.stdout, case["drop_zero"]) != case["lines"] or
                not re.search(case.get("stderr", ""), result.stderr, re.IGNORECASE)):
            wrong.append(reference.parent.name)
    assert wrong == []


@pytest.mark.parametrize("name", EMULATED)
def test_emulated_instructions(name, emulated, coretrail):
    capture = emulated(name)
    totals = json.loads(coretrail(*capture.command("stat", "--json")).stdout)
    assert totals["instructions"] == sum(capture.instructions().values())


@pytest.mark.parametrize("name", EMULATED)
def test_emulated_edges(name, emulated, coretrail):
    capture = emulated(name)
    with coretrail.stream(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr")) as lines:
        assert branch_counts(lines) == capture.edges()


@pytest.mark.parametrize("name, instructions", [("juno-cc1", 7_581_461), ("juno-uname", 31_566),
                                                ("tc2-ptm", 192_073)])
def test_hardware_instructions(name, instructions, corpus, coretrail):
    folder = corpus / "hardware"
    result = coretrail("--buildid-dir", folder / "debug", "stat", "--json", "-i", folder / name / "perf.data")
    assert json.loads(result.stdout)["instructions"] == instructions
