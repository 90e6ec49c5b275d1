"""script's layout, fields and filters."""
import re
import subprocess
from collections import Counter

import pytest
from tracegen.capture import branch_counts, plain_lines

CALLS = """
code app at=0x400000
    .arch armv8.3-a+sve
    function main
        nop
        bl outer
        b main
    function outer
        bl inner
        ret
    function inner
        ldadd w0, w1, [x2]
        paciasp
        ptrue p0.b
        ret
trace
    start main
    atoms E E E
    address outer+4
    atoms E
    address main+8
    atoms E
"""

RECORDINGS = ["armv7-3.4", "branch-4.14", "branch_stack_hw_index", "intel_pt-4.14",
              "piped.header_features_aligned-6.12", "raw_callgraph_branch-3.4"]


@pytest.fixture(scope="module")
def calls(assemble):
    return assemble(CALLS)


@pytest.fixture(scope="module")
def script(coretrail):
    return lambda capture, *arguments, **options: coretrail(*capture.command("script", *arguments),
                                                            **options).stdout


def assert_same(ours, theirs):
    """Shows the first line that differs, where pytest would take minutes to compare them all."""
    assert theirs
    for mine, other in zip(ours.split("\n"), theirs.split("\n")):
        assert mine == other
    assert len(ours) == len(theirs)


def test_default_layout(script, calls):
    first, outer = calls.labels["main"] + 4, calls.labels["outer"]
    line = script(calls, "--itrace=b").splitlines()[1]
    path = re.search(r"\((.*?)\)", line)[1]
    assert line == ("             app     100 [000]          1 branches:u:  "
                    f"{first:16x} main+0x4 ({path}) => {outer:16x} outer+0x0 ({path})")


def test_call_ret_trace_indents_by_depth(script, calls):
    lines = script(calls, "--call-ret-trace", "-F", "-comm,-tid,-cpu,-dso").splitlines()
    assert [line.rstrip() for line in lines[:5]] == [
        f"  {flags:21} {'    ' * depth}{name}" for flags, depth, name in [
            ("tr strt jmp", 0, "main"), ("call", 1, "outer"), ("call", 2, "inner"), ("return", 2, "inner"),
            ("return", 1, "outer")]]


def test_instructions_as_bytes_and_text(script, calls):
    assert plain_lines(script(calls, "-F", "ip,insnlen", "--insn-trace"))[0] == \
        f"{calls.labels['main']:x} ilen: 4 insn: 1f 20 03 d5"
    lines = script(calls, "-F", "sym", "--insn-trace=disasm", "-S", "inner").splitlines()
    assert [line.split()[0] for line in lines] == ["ldadd", "paciasp", "ptrue", "ret"]


def test_brstackinsn_lists_what_ran(script, captured):
    capture = captured()
    ran = script(capture, "--itrace=i1i", "-F", "ip").split()
    text = script(capture, "--itrace=i5000il8", "-F", "period,ip,brstackinsn")
    listings = re.split(r"^ +(\d+) +\w+$", text, flags=re.M)
    position = blocks = 0
    for period, listing in zip(listings[1::2], listings[2::2]):
        position += int(period)
        lines = re.findall(r"^\t0+(\w+)\t.*?(#?)$", listing, re.M)
        while lines and not lines[-1][1]:
            lines.pop()
        assert " ".join(address for address, _ in lines) in " ".join(ran[max(0, position - 2000):position])
        blocks += listing.count("#")
    assert blocks > len(ran) // 5000 * 4


def test_brstacksym_and_brstackoff(script, calls):
    def oldest_entries(field):
        return script(calls, "--itrace=i6il", "-F", field).split("\n")[0].split()[:2]
    assert oldest_entries("brstacksym") == ["outer+0x0/inner+0x0/-/-/-/0//-", "main+0x4/outer+0x0/-/-/-/0//-"]
    source, target = (int(end, 16) for end in oldest_entries("brstackoff")[1].split("/")[:2])
    code = (calls.folder / "binaries" / "app").read_bytes()
    assert code[source - 4:source] == bytes.fromhex("1f2003d5") and target == source + 8


def test_srcline_agrees_with_addr2line(script, captured, workload, run_emulated):
    text = script(captured(), "--itrace=i97i", "-F", "ip,srcline", "--dsos", "workload", "--full-source-path")
    pairs = dict(re.findall(r" (\w+)\n  (\S+:\d+)\n", text))
    bias = run_emulated(workload).bias(workload)
    answers = subprocess.check_output(["aarch64-linux-gnu-addr2line", "-e", workload,
                                       *(hex(int(address, 16) - bias) for address in pairs)], text=True)
    assert len(pairs) > 50 and list(pairs.values()) == [line.split()[0] for line in answers.splitlines()]


def test_inlined_functions_appear_in_chains(script, cross_compile, run_emulated, record, tmp_path):
    source = tmp_path / "nested.cc"
    source.write_text("""volatile int sum;
        namespace n { inline void inner() { sum = sum + 1; }
        __attribute__((noinline)) void outer() { for (int i = 0; i < 100; i++) inner(); } }
        int main() { n::outer(); }""")
    capture = record(run_emulated(cross_compile(source, "-static")))

    def chains(*options):
        text = script(capture, "--itrace=i7ig", "-F", "ip,sym,srcline", "--max-stack", 2, *options)
        return {" ".join(re.sub(r"\t +\w+", "", chain).split()) for chain in text.split("\n\n")}
    assert "n::inner() nested.cc:2 (inlined) n::outer() nested.cc:3 main nested.cc:4" in chains()
    assert "_ZN1n5outerEv nested.cc:2 main nested.cc:4" in chains("--no-inline", "--no-demangle")
    assert "(inlined)" not in script(capture, "--itrace=i7ig", "-G")


@pytest.mark.parametrize("options, column, wanted", [
    ("--cpu 0,2-3", 3, {"[000]", "[002]", "[003]"}), ("--pid {pid}", 1, {"{pid}"}),
    ("--tid {tid}", 2, {"{tid}"}),
    ("-c other,workload", 0, {"workload"}), ("-S compare,fibonacci", 6, {"compare", "fibonacci"}),
    ("-S file://{names}", 6, {"compare", "dispatch"}), ("--dsos workload", 7, {"({path})"}),
    ("--dsos {path}", 7, {"({path})"})])
@pytest.mark.parametrize("itrace", ["c", "i50i"])
def test_filters(script, captured, tmp_path, itrace, options, column, wanted):
    def rows(*arguments):
        text = script(captured("system-wide"), f"--itrace={itrace}", "-F",
                      "comm,pid,tid,cpu,time,ip,sym,dso", *arguments)
        return [line.replace("/", " ", 1).split() for line in text.splitlines()]
    everything = rows()
    (tmp_path / "names").write_text("compare\r\ndispatch")
    *_, pid, tid = max(row[:3] for row in everything)
    facts = {"pid": pid, "tid": tid, "names": tmp_path / "names",
             "path": next(row[7][1:-1] for row in everything if row[6] == "fibonacci")}
    wanted = {value.format(**facts) for value in wanted}
    expected = [row for row in everything if row[column] in wanted]
    assert expected and rows(*options.format(**facts).split()) == expected


def test_times(script, captured):
    def times(*arguments):
        text = script(captured("system-wide"), "--itrace=i500i", "-F", "time", "--ns", *arguments)
        return [int(re.sub(r"\D", "", line)) for line in text.splitlines()]
    everything = times()
    a, b, c = (everything[len(everything) * quarter // 4] for quarter in (1, 2, 3))
    spans = ",{}.{:09} {}.{:09},{}.{:09}".format(*divmod(a, 10**9), *divmod(b, 10**9), *divmod(c, 10**9))
    assert times("--time", spans) == \
        [time for time in everything if time <= a or b <= time <= c] != everything
    assert times("--reltime") == [time - everything[0] for time in everything]
    assert times("--deltatime") == [0] + [later - time for time, later in zip(everything, everything[1:])]


def test_nonempty_brstack(script, captured):
    capture = captured("paused", window_every=3)
    lines = script(capture, "--itrace=L4", "-F", "ip,brstack").splitlines()
    expected = [line for line in lines if "/" in line]
    assert 0 < len(expected) < len(lines)
    for option in "--nonempty-brstack", "--dlfilter=dlfilter-nonempty-brstack.so":
        assert script(capture, "--itrace=L4", "-F", "ip,brstack", option).splitlines() == expected


def test_gaps_print_with_their_cause(script, assemble):
    capture = assemble(CALLS + "    overflow\n    start main\n    atoms E\n")
    assert re.search(r"^ instruction trace error type 1 .*cpu 0 pid 100 tid 100 ip \w+ code 1: overflow",
                     script(capture, "--itrace=be"), re.M)
    assert "error" not in script(capture)


@pytest.mark.parametrize("options, status, message", [
    ("-F bogus", 2, "unknown field 'bogus'"), ("-F +iregs", 2, "field 'iregs' is not supported"),
    ("-F ip,+sym", 2, "mixes"), ("-F ip,symoff", 2, "needs sym"), ("-F x:ip", 2, "is not hw"),
    ("--time 2,1", 2, "--time"), ("--time 10%/2", 2, "percentages"), ("--cpu 3-1", 2, "--cpu"),
    ("--pid=", 2, "--pid"), ("--tid 1x", 2, "--tid"), ("--reltime --deltatime", 2, "exclude"),
    ("-S file:///absent", 1, "/absent"), ("-F time", 1, "record with timestamps")])
def test_refusals(coretrail, calls, options, status, message):
    result = coretrail(*calls.command("script", *options.split()), status=status)
    assert message in result.stderr and not result.stdout


def test_more_text_than_the_cache_holds(script, assemble):
    """A name too long for one copy, at more addresses than fit: 2,000 pieces of 16 KB."""
    name = "n" * 16379
    capture = assemble(f"code app\n    function {name}\n    nops 1999\n    b {name}\n"
                       "trace\n    start 0x400000\n    atoms E E\n")
    lines = Counter(script(capture, "--itrace=i1i", "-F", "ip,sym,symoff").splitlines())
    assert lines == {f" {0x400000 + offset:16x} {name}+{offset:#x}": 2 for offset in range(0, 8000, 4)}


def test_branches_are_what_ran(script, captured):
    capture = captured("system-wide")
    assert branch_counts(script(capture, "--itrace=b", "-F", "tid,ip,addr")) == capture.edges()


@pytest.mark.parametrize("options", [
    "", "--itrace=b", "--itrace=i1000i -F comm,tid,ip,sym,dso", "--itrace=i100ib",
    "--itrace=b -F +pid,+addr,+dsoff",
    "--itrace=c -F hw:comm,event,flags,ip,insn,insnlen", "--itrace=i1i -F +insn,-event,-period -S compare"])
def test_trace_prints_as_in_perf(script, perf, captured, options):
    def without_stops(text):
        """System calls, where trace stops and starts, have their own samples here."""
        return re.sub(r"^.*(   0 \[unk|   0$|tr end|tr strt|syscall).*\n", "", text, flags=re.M)
    capture = captured()
    assert_same(without_stops(script(capture, *options.split())),
                without_stops(perf(*capture.command("script", *options.split())).stdout))


@pytest.mark.parametrize("options", [
    "", "-G --ns", "--max-stack 2 -F +pid", "-F ip,brstack", "-G -F brstacksym,dso",
    "--dsos workload -G -F +srcline",
    "--show-mmap-events --show-task-events", "-G -F pid,ip --show-task-events --show-mmap-events -C 1"])
def test_injected_samples_print_as_in_perf(coretrail, perf, captured, tmp_path, options):
    capture = captured("system-wide")
    coretrail(*capture.command("inject", "--itrace=i2000il4g", "--strip", "-o", tmp_path / "perf.data"))
    arguments = ["--buildid-dir", capture.cache, "script", "-i", tmp_path / "perf.data", *options.split()]
    # perf takes a PLT entry for an inlined function, and gives it the line ":0".
    ours, theirs = (program(*arguments, "--no-inline").stdout for program in (coretrail, perf))
    assert_same(re.sub(r"^  workload\[\w+]$", "  :0", ours, flags=re.M), theirs)


@pytest.mark.parametrize("options", [
    "-G -F pid,tid,ip", "-F -sym,-symoff", "-G -F comm,time,period,event,brstack --ns",
    "-G -F comm,pid,tid,time,ip,dso --show-mmap-events --show-task-events "
    "--show-switch-events --show-lost-events"])
@pytest.mark.parametrize("name", RECORDINGS)
def test_recordings_print_as_in_perf(coretrail, perf, corpus, tmp_path, name, options):
    # With an empty --symfs, perf cannot take this machine's binaries for the recorded ones.
    arguments = ["script", "--no-itrace", "--symfs", tmp_path, "-i", corpus / "sampled" / f"perf.data.{name}",
                 *options.split()]
    ours, theirs = (program(*arguments).stdout.split("\n") for program in (coretrail, perf))
    assert len(ours) == len(theirs) > 1
    for mine, other in zip(ours, theirs):
        if mine != other:
            # perf forgets the name of a thread that is exiting, and has no binary for Arm's kernel helpers.
            nameless = re.match(r" *:\d+ ", other)
            assert (nameless and mine.endswith(other[nameless.end():]) and "FORK" not in mine) or \
                re.sub(r"(ffff0f.. )\(.*", r"\1([unknown])", mine) == other


def test_header(script, calls):
    header = script(calls, "--header-only")
    assert header.startswith("# ========\n") and script(calls, "--header") == header + script(calls)


def test_adding_flags_keeps_a_branch_its_target(script, calls):
    assert script(calls, "--itrace=b", "-F", "+flags") == script(calls, "--itrace=b", "-F", "+flags,+addr")
    assert "=>" not in script(calls, "--itrace=b", "-F", "+flags,+pid")


def test_repeated_itrace_adds_up(script, calls):
    both = script(calls, "--itrace=i2ib")
    assert "instructions" in both and "branches" in both
    assert script(calls, "--itrace=i2", "--itrace=b") == both == script(calls, "--itrace=b", "--itrace=i2")
    assert script(calls, "--call-trace", "--itrace=e") == script(calls, "--call-trace") != ""


def test_gaps_are_those_that_stat_counts(coretrail, script, assemble):
    """System calls in missing code do not divide the gap."""
    capture = assemble("code app\n function main\n  br x0\n"
                       "code lib at=0x800000 store=nowhere\n function gone\n  nops 4\n"
                       "trace\n start main\n atoms E\n address gone\n"
                       " exception call gone+4\n on\n enter gone+4\n"
                       " exception call gone+8\n on\n enter gone+8\n atoms E\n")
    assert " 1  gaps" in coretrail(*capture.command("stat")).stdout
    assert script(capture, "--itrace=e").count("no_code") == 1
    assert coretrail(*capture.command("export", "--format=chrome")).stdout.count("no_code") == 1
