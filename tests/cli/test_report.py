"""report, against the emulator's truth and against perf."""
import re
import subprocess
from collections import Counter
from itertools import groupby

import pytest
from pictures import NESTED, counts, event_count, executions, folded, functions, rows


@pytest.fixture(scope="module")
def nested(cross_compile, run_emulated, record):
    def build(*flags, **changes):
        program = cross_compile(NESTED, *flags)
        return program, run_emulated(program), record(run_emulated(program), **changes)
    return build


@pytest.mark.parametrize("shape", ["thread-ete", "speculative", "system-wide", "paused", "aux-samples"])
def test_total_is_exact(coretrail, captured, shape):
    capture = captured(shape)
    by_thread = Counter()
    for name, count in counts(coretrail, capture, "pid").items():
        by_thread[int(name.split(":")[0])] += count
    assert by_thread == capture.instructions()
    for options in [(), ("--sort", "dso"), ("--children",)]:
        assert event_count(coretrail(*capture.command("report", *options)).stdout) == by_thread.total()


@pytest.mark.parametrize("name", ["small", "system-wide", "retstack", "paused"])
def test_corpus_totals(coretrail, emulated, name):
    capture = emulated(name)
    truth = sum(capture.instructions().values())
    assert event_count(coretrail(*capture.command("report", "--stdio")).stdout) == truth
    assert sum(folded(coretrail, capture).values()) == truth


def test_each_function_has_its_instructions_and_calls(coretrail, captured, workload, run_emulated):
    capture = captured()
    ran = executions(capture)
    by_tally = counts(coretrail, capture, "dso,symbol")
    by_walk = counts(coretrail, capture, "dso,symbol", "--comms", "workload,other")
    calls = counts(coretrail, capture, "dso,symbol", "--weight=calls")
    assert by_tally == by_walk
    for name, addresses in functions(workload, run_emulated(workload)).items():
        assert by_tally["workload", name] == sum(ran[address] for address in addresses), name
        assert calls["workload", name] == ran[addresses[0]], name
    # Nothing reaches this one but call instructions.
    compare = functions(workload, run_emulated(workload))["compare"][0]
    truth = sum(count for (_, _, to), count in capture.calls().items() if to == compare)
    assert calls["workload", "compare"] == truth > 0


def test_source_lines_agree_with_addr2line(coretrail, nested):
    program, run, capture = nested()
    ran = executions(capture)
    addresses = [a for name in ("main", "outer", "spin") for a in functions(program, run)[name] if a in ran]
    lines = subprocess.run(["aarch64-linux-gnu-addr2line", "-s", "-e", program], text=True, check=True,
                           input="".join(f"{a - run.bias(program):x}\n" for a in addresses),
                           capture_output=True)
    truth = Counter()
    for address, line in zip(addresses, lines.stdout.splitlines()):
        truth[line.split()[0]] += ran[address]
    assert counts(coretrail, capture, "srcline", "--symbols", "main,outer,spin") == truth


def test_branches_are_the_emulators(coretrail, captured, workload, run_emulated):
    capture = captured()
    known = functions(workload, run_emulated(workload))
    place = {address: f"{name}+{address - span[0]:#x}" for name, span in known.items() for address in span}
    truth = {(place[source], place[target]): count for (_, source, target), count in capture.edges().items()
             if source in place and target in place}
    for options in [(), ("--comms", "workload,other")]:
        found = counts(coretrail, capture, "addr_from,addr_to", "-b", *options)
        assert {pair: found[pair] for pair in truth} == truth
        assert found.total() == capture.edges().total()


def test_children_count_recursion_once(coretrail, captured):
    capture = captured()
    stacks = folded(coretrail, capture, "--no-inline")
    total = sum(stacks.values())
    output = coretrail(*capture.command("report", "--children", "-g", "none", "--sort", "symbol")).stdout
    shares = {row[2]: row[:2] for row in rows(output)}
    for name in ["main", "work", "fibonacci", "descend"]:
        inside = sum(weight for stack, weight in stacks.items() if name in stack)
        own = sum(weight for stack, weight in stacks.items() if stack[-1] == name)
        assert shares[f"[.] {name}"] == [f"{100 * inside / total:.2f}%", f"{100 * own / total:.2f}%"]


GRAPH = """
code app
    function main
        bl left
        bl leaf
        nops 9
        b main
    function left
        nops 18
        bl leaf
        ret
    function leaf
        nops 33
        ret
trace
    start main
    atoms EEE
    address left+76
    atoms E
    address main+4
    atoms EE
    address main+8
    atoms E
"""


def test_call_graphs(coretrail, assemble):
    capture = assemble(GRAPH)

    def report(*options):
        output = coretrail(*capture.command("report", "-q", "--sort", "symbol", *options)).stdout
        return [line.rstrip() for line in output.splitlines() if line.strip()]

    assert report("--children", "--percent-limit", "90") == [
        "   100.00%    12.00%  [.] main",
        "            |",
        "            ---main",
        "               |",
        "               |--54.00%--left",
        "               |          |",
        "               |           --34.00%--leaf",
        "               |",
        "                --34.00%--leaf",
    ]
    assert report("-g", "callee", "--percent-limit", "50") == [
        "    68.00%  [.] leaf",
        "            |",
        "            ---leaf",
        "               |",
        "               |--34.00%--left",
        "               |          main",
        "               |",
        "                --34.00%--main",
    ]


@pytest.mark.parametrize("command", ["report", "script", "export --format=folded"])
@pytest.mark.parametrize("option, value", [("--symbols", "absent"), ("--dsos", "absent"), ("--tid", "7"),
                                           ("--comms", "absent"), ("--cpu", "9"), ("--time", "900,901")])
def test_a_filter_that_matches_nothing_is_named(coretrail, assemble, command, option, value):
    capture = assemble("record per-cpu timestamps context-ids\ncode app\n function main\n bl main\n"
                       "trace time=2000\n start main cid=100\n timestamp 1000\n atoms EE")
    messages = coretrail(*capture.command(*command.split(), option, value, "--pid=100"), status=None).stderr
    assert f"{option} '{value}' matches nothing" in messages and "--pid" not in messages


def test_filters(coretrail, captured):
    capture = captured("system-wide")
    truth = capture.instructions()
    tid = max(truth)
    assert counts(coretrail, capture, "dso", "--tid", tid).total() == truth[tid]
    by_cpu = counts(coretrail, capture, "cpu")
    assert counts(coretrail, capture, "dso", "--cpu", "1,2").total() == by_cpu["001"] + by_cpu["002"] > 0
    everything = counts(coretrail, capture, "dso")
    assert counts(coretrail, capture, "symbol", "--dsos", "libc.so.6").total() == everything["libc.so.6"]
    relative = coretrail(*capture.command("report", "--symbols", "compare", "--percentage",
                                          "relative")).stdout
    assert rows(relative) == [["100.00%", "workload", "workload"]] and "# symbol: compare\n" in relative

    times = coretrail(*capture.command("script", "--itrace=i10000i", "-F", "time", "--ns")).stdout.split()
    seconds, fraction = times[len(times) // 2].rstrip(":").split(".")
    before = counts(coretrail, capture, "dso", "--time", f",{seconds}.{fraction}").total()
    after = counts(coretrail, capture, "dso", "--time", f"{seconds}.{int(fraction) + 1:09},").total()
    assert before > 0 and after > 0 and before + after == sum(truth.values())


def test_cycles_add_up(coretrail, captured):
    capture = captured("cycles")
    table = rows(coretrail(*capture.command("report", "--weight=cycles", "--sort", "symbol")).stdout)
    assert sum(int(row[1]) for row in table) == sum(capture.instructions().values())
    assert sum(int(row[2]) for row in table) == capture.cycles()
    assert sum(folded(coretrail, capture, "--weight=cycles").values()) == capture.cycles()


TWO_SPEEDS = """
record {record}
code app
    function quick
        nops 99
        b slow
    function slow
        nops 9
        b quick
trace
    start quick
    {first}
    atoms E
    {second}
    atoms E
    {third}
"""


def test_cycles_go_to_the_code_before_their_count(coretrail, assemble):
    capture = assemble(TWO_SPEEDS.format(record="cycle-threshold=4", first="", second="cycles 50",
                                         third="cycles 400"))
    output = coretrail(*capture.command("report", "--weight=cycles", "--sort", "symbol")).stdout
    assert [row[1:] for row in rows(output)] == [["10", "400", "0.03", "[.] slow"],
                                                 ["100", "50", "2.00", "[.] quick"]]


def test_time_goes_to_the_code_between_timestamps(coretrail, assemble):
    capture = assemble(TWO_SPEEDS.format(record="timestamps", first="timestamp 5000", second="timestamp 5030",
                                         third="timestamp 5930"))
    assert counts(coretrail, capture, "symbol", "--weight=time") == {"quick": 30, "slow": 900}


def test_time_leaves_out_pauses(coretrail, captured):
    """The model CPUs run an instruction a nanosecond."""
    for shape in ["system-wide", "paused"]:
        capture = captured(shape)
        time = counts(coretrail, capture, "dso", "--weight=time").total()
        assert time == pytest.approx(sum(capture.instructions().values()), rel=0.05)


@pytest.mark.parametrize("options, status, message", [
    (["--weight=cycles"], 1, "needs cycle counts.*cycacc"),
    (["--weight=time"], 1, "needs timestamps"),
    (["--time", "1,2"], 1, "needs timestamps"),
    (["--weight=calls", "--itrace=i100i"], 1, "without --itrace"),
    (["--itrace=i100i", "--branch-history"], 1, "add l to --itrace"),
    (["--sort", "colour"], 2, "no key 'colour'"),
    (["--sort", "symbol_to"], 2, "add -b"),
    (["--call-graph=fractal"], 2, "does not know 'fractal'"),
    (["--annotate", "absent"], 1, "no binary that ran has a function called absent"),
    (["--annotate", "never"], 1, "never did not run"),
])
def test_refusals(coretrail, nested, options, status, message):
    result = coretrail(*nested()[2].command("report", *options), status=status)
    assert re.search(message, result.stderr) and not result.stdout


def test_branch_history_is_deeper_than_perfs(coretrail, assemble):
    capture = assemble("""
code app
    function ping
        b pong
    function pong
        b ping
trace
    start ping
    repeat 400 atoms E
""")
    output = coretrail(*capture.command("report", "-q", "--itrace=i300il200", "--branch-history", "-g",
                                        "50")).stdout
    history = re.findall(r"(?:---| {15})(p[io]ng)\b", output)
    assert len(history) == 1 + 2 * 200 and history[1:5] in (["ping", "pong", "pong", "ping"],
                                                            ["pong", "ping", "ping", "pong"])


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_annotation(coretrail, nested, level):
    program, run, capture = nested(level)
    ran = executions(capture)

    def annotate(name):
        return coretrail(*capture.command("report", "--annotate", name)).stdout

    text = annotate("outer")
    shown = {int(address, 16) + run.bias(program): int(count or 0)
             for count, address in re.findall(r"^ +(?:(\d+) +[\d.]+% +)?([0-9a-f]+)  \w", text, re.MULTILINE)}
    assert shown == {address: ran[address] for address in functions(program, run)["outer"][::4]}
    assert re.search(r"taken (25.00% \(10\)|75.00% \(30\))", text)
    assert "(inlined inlined)  sink ^= i;" in text and "loop: 50.0 trips on average, entered 40 times" in text
    assert "loop: 100.0 trips on average, entered 40 times" in annotate("spin")
    assert "loop:" not in annotate("recurse")
    targets = re.findall(r"-> +([\d.]+)% \((\d+)\) (.*)", annotate("choose"))
    assert targets[:3] == [("50.00", "20", "often"), ("25.00", "10", "seldom"),
                           ("25.00", "10", "abs in libc.so.6")]


def test_stripped_code_is_binary_plus_offset(coretrail, nested):
    program, run, _ = nested()
    spin = functions(program, run)["spin"]
    _, _, stripped = nested("-s")
    name = f"nested+{spin[0] - run.bias(program):#x}"
    assert counts(coretrail, stripped, "symbol")[name] == counts(coretrail, nested()[2], "symbol")["spin"]
    assert "loop: 100.0 trips" in coretrail(*stripped.command("report", "--annotate", name)).stdout


def table_of(output):
    """The lines that both programs print. Rows of equal share come in any order."""
    lines = output.splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("# Total Lost"))
    lines = "\n".join(lines[start:]).split("\n#\n# (")[0].rstrip("\n").splitlines()
    return [sorted(equal) for _, equal in groupby(lines, key=lambda line: line.partition("%")[0])]


@pytest.mark.parametrize("options", [
    "--itrace=i1000i",
    "--itrace=i1000i --sort pid,sym,dso -n --show-total-period",
    "--itrace=i1000i --dsos workload -t ,",
    "--itrace=i1000i --sort sym --percent-limit 2",
])
def test_sampled_table_is_perfs(coretrail, perf, captured, options):
    command = captured().command("report", "--stdio", *options.split())
    assert table_of(coretrail(*command).stdout) == table_of(perf(*command).stdout)


@pytest.mark.parametrize("name, options", [
    ("perf.data.armv7-3.4", "--sort comm -n"),
    ("perf.data.branch-4.14", "--sort comm,dso_from,dso_to,mispredict"),
    ("perf.data.branch_stack_hw_index", ""),
    ("perf.data.raw_callgraph_branch-3.4", "--no-branch-stack --no-children -g none --sort comm,dso"),
])
def test_recorded_samples_are_perfs(coretrail, perf, corpus, name, options):
    command = ["report", "--stdio", "-i", corpus / "sampled" / name, *options.split()]
    ours, theirs = coretrail(*command).stdout, perf(*command, "-f").stdout
    assert sorted(rows(ours)) == sorted(rows(theirs)) != []


def test_recorded_samples_with_history(coretrail, captured):
    capture = captured("paused")
    samples = capture.samples()
    flat = coretrail(*capture.command("report", "--no-itrace", "-n")).stdout
    assert sum(int(row[1]) for row in rows(flat)) == len(samples)
    branches = coretrail(*capture.command("report", "--itrace=L16")).stdout
    assert "Source Symbol" in branches and event_count(branches) > 8 * len(samples)


@pytest.mark.parametrize("option", ["--weight=time", "--time=1,2"])
def test_the_remedy_for_no_timestamps_is_given_once(coretrail, captured, option):
    assert coretrail(*captured().command("report", option), status=1).stderr.count("timestamp=1/") == 1


@pytest.mark.parametrize("option", ["--sort=dso", "-b", "--children", "-g", "--branch-history"])
def test_annotate_refuses_the_options_of_tables(coretrail, captured, option):
    result = coretrail(*captured().command("report", "--annotate=main", option), status=2)
    assert "--annotate prints no table" in result.stderr
