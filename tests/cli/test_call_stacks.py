"""Every command has the same stacks and the same clock."""
import json
from collections import Counter
from xml.etree import ElementTree

import pytest
from pictures import counts, folded, rows

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize("depth", [100, 17_000])
def test_depth_changes_no_share(coretrail, assemble, depth):
    """main has half of the instructions in its callee `after`, which runs when the recursion has unwound."""
    capture = assemble(f"""
code app
    function main
        bl sink
        bl after
    function sink
        b.eq .+8
        bl sink
        ret
    function after
        b after
trace
    start main
    atoms E
    repeat {depth} atoms NE
    atoms E
""" + "    atoms E\n    address sink+8\n" * depth + f"""
    atoms E
    address main+4
    repeat {3 * depth + 5} atoms E
""")
    table = rows(coretrail(*capture.command("report", "--children", "-g", "none", "--sort=symbol")).stdout)
    assert {row[-1]: row[0] for row in table} == {
        "[.] main": "100.00%", "[.] after": "50.00%",
        "[.] sink": f"{100 * (3 * depth + 2) / (6 * depth + 8):.2f}%"}


def test_a_flame_graph_has_the_totals_of_the_folded_stacks(coretrail, captured):
    """It never names what is too fine to draw, which must not change the rest."""
    capture = captured("system-wide")
    totals = Counter()
    for stack, weight in folded(coretrail, capture).items():
        totals.update({stack[:depth]: weight for depth in range(len(stack) + 1)})
    expected = Counter((len(stack), total) for stack, total in totals.items()
                       if total >= totals[()] // 20_000)
    picture = ElementTree.fromstring(coretrail(*capture.command("export", "--format=svg", "-o", "-")).stdout)
    drawn = [group.get("data-at").split() for group in picture.iter(f"{SVG}g") if group.get("data-at")]
    assert Counter((int(depth), int(total)) for _, total, depth in drawn) == expected
    assert expected.total() < len(totals)


def test_script_has_each_call_at_its_time_in_the_timeline(coretrail, captured):
    capture = captured("default")
    timeline = coretrail(*capture.command("export", "--format=chrome", "--symbols=sort_numbers", "-o", "-"))
    events = json.loads(timeline.stdout)["traceEvents"]
    starts = [round(event["ts"] * 1000) for event in events if event["ph"] == "X"]
    assert len(starts) == 10
    for start in starts[::4]:
        time = f"{start // 10 ** 9}.{start % 10 ** 9:09}"
        calls = coretrail(*capture.command("script", "--itrace=c", "-F", "addr,sym", f"--time={time},{time}"))
        assert "sort_numbers" in calls.stdout


def test_durations_need_no_promise_about_the_clock(coretrail, captured):
    """Metadata before version 2 has no TS_SOURCE."""
    promised, unknown = (counts(coretrail, captured("default", metadata_version=version), "symbol",
                                "--weight=time") for version in (2, 1))
    assert unknown == promised and promised.total() > 0


def test_an_address_names_its_function_in_every_process(coretrail, workload, run_emulated, record):
    capture = record(run_emulated(workload), shape="default-4", copies=3, scattered=True)
    calls = coretrail(*capture.command("script", "--itrace=c", "-F", "addr,sym")).stdout.splitlines()
    addresses = {line.split()[-2] for line in calls if line.endswith(" sort_numbers")}
    by_name = counts(coretrail, capture, "symbol", "-S", "sort_numbers")
    assert len(addresses) == 3 and by_name.total() > 0
    for address in addresses:
        assert counts(coretrail, capture, "symbol", "-S", f"0x{address}") == by_name
