"""--within, and perf's names for it."""
import json
import re
from collections import Counter

import pytest
from pictures import NESTED, counts, executions, folded, functions


@pytest.fixture(scope="module")
def nested(cross_compile, run_emulated, record):
    program = cross_compile(NESTED)
    run = run_emulated(program)
    return record(run), functions(program, run)


@pytest.mark.parametrize("chosen", ["spin", "recurse", "often,seldom"])
def test_a_leaf_has_the_emulators_counts(coretrail, nested, chosen):
    capture, places = nested
    ran = executions(capture)
    assert counts(coretrail, capture, "symbol", "--within", chosen) == {
        name: sum(ran[address] for address in places[name]) for name in chosen.split(",")}


@pytest.mark.parametrize("shape", ["thread-ete", "system-wide", "default-4"])
@pytest.mark.parametrize("name", ["sort_numbers", "jump_out"])
def test_every_command_keeps_the_stacks_that_hold_it(coretrail, captured, shape, name):
    capture = captured(shape)
    stacks = {stack: count for stack, count in folded(coretrail, capture, "--no-inline").items()
              if name in stack}
    assert len(stacks) > 1 and folded(coretrail, capture, "--no-inline", "--within", name) == stacks
    total = sum(stacks.values())
    assert sum(counts(coretrail, capture, "symbol", "--within", name).values()) == total
    assert sum(counts(coretrail, capture, "symbol", "-x", "--parent", f"^{name[:-1]}.$").values()) == total
    lines = coretrail(*capture.command("script", "--itrace=i1i", "-F", "ip", "--within", name)).stdout
    assert lines.count("\n") == total


def test_graph_function_prints_whole_calls(coretrail, nested):
    capture, _ = nested
    output = coretrail(*capture.command("script", "--itrace=cr", "-F", "flags,ip,sym",
                                        "--graph-function", "spin")).stdout
    assert Counter((words[0], words[-1]) for words in map(str.split, output.splitlines())) == {
        ("call", "outer"): 40, ("return", "spin"): 40}


def test_coverage_is_of_the_calls(coretrail, nested):
    output = coretrail(*nested[0].command("export", "--format=lcov", "--dsos", "nested",
                                          "--within", "choose")).stdout
    assert set(re.findall(r"^FNDA:([1-9]\d*),(.*)", output, re.MULTILINE)) == {
        ("40", "choose"), ("20", "often"), ("10", "seldom")}


def test_a_tail_call_counts_and_an_unknown_caller_does_not(coretrail, assemble):
    capture = assemble("""
code app
    function caller
        bl chosen
        bl heir
        ret
    function chosen
        nop
        b heir
    function heir
        nop
        nop
        ret
trace
    start chosen
    atoms EE
    address caller+4
    atoms EE
    address caller+8
    atoms E
    address caller
    atoms EEE
    address caller+4
    atoms EE
""")
    assert counts(coretrail, capture, "symbol", "--within", "chosen") == {"chosen": 4, "heir": 6}


def test_recorded_samples_are_judged_by_their_chains(coretrail, captured):
    def chains(*options):
        command = captured("sampled").command("script", "--itrace=G64", "-F", "ip,sym", "--no-inline")
        output = coretrail(*command, *options).stdout
        return [sample.split() for sample in re.findall(r"(?:^\t.*\n)+|^ .*\n", output, re.MULTILINE)]

    own = coretrail(*captured("sampled").command("script", "--no-itrace", "-F", "ip,sym")).stdout.splitlines()
    expected = [chain for chain, line in zip(chains(), own, strict=True)
                if "sort_numbers" in chain + line.split()]
    assert expected and chains("--within", "sort_numbers") == expected


def test_calls_and_last_stay_in_the_calls(coretrail, nested):
    capture, _ = nested
    rows = json.loads(coretrail(*capture.command("calls", "--json", "--within", "spin,often")).stdout)
    assert {row["name"]: row["calls"] for row in rows["functions"]} == {"spin": 40, "often": 20}
    history = coretrail(*capture.command("last", "-n", 4, "--within", "recurse")).stdout
    assert "recurse" in history and "exit" not in history and "spin" not in history


def test_diff_stays_in_the_calls_on_both_sides(coretrail, nested, captured):
    (before, places), after = nested, captured("thread-ete")
    stacks = folded(coretrail, after, "--no-inline")
    ran = executions(before)
    for name, capture in ("before", before), ("after", after):
        coretrail(*capture.command("archive", "-o", before.folder / f"{name}.tar"))
    output = coretrail("diff", "before.tar", "after.tar", "--within", "spin,sort_numbers", cwd=before.folder)
    changes = {row[-1]: int(row[0]) for row in map(str.split, output.stdout.splitlines()[3:])}
    assert changes.pop("spin") == -sum(ran[address] for address in places["spin"])
    assert sum(changes.values()) == sum(count for stack, count in stacks.items() if "sort_numbers" in stack)


def test_mistakes_are_named(coretrail, nested):
    capture, _ = nested
    assert "--within 'nowhere' matches nothing" in coretrail(
        *capture.command("script", "--within", "nowhere")).stderr
    assert "regular expression" in coretrail(*capture.command("report", "--parent", "("), status=2).stderr
