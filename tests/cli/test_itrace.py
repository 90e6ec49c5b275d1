"""What each letter of --itrace makes, against the emulator and perf."""
import re
from collections import defaultdict

import pytest
from tracegen.capture import Sample, plain_lines


def script(program, capture, itrace, fields, *more, **options):
    return program(*capture.command("script", f"--itrace={itrace}", "-F", fields, *more), **options)


def pairs(words):
    return [tuple(int(part, 16) for part in word.split("/")[:2]) for word in words]


def stacks(coretrail, capture, itrace):
    lines = script(coretrail, capture, itrace, "tid,ip,brstack", "-G").stdout.splitlines()
    return [Sample(int(tid), int(ip, 16), pairs(rest), []) for tid, ip, *rest in map(str.split, lines)]


def chains(coretrail, capture, itrace):
    """Each sample's thread, and the addresses printed for it."""
    text = script(coretrail, capture, itrace, "tid,ip", "--max-stack=1000").stdout
    return [(int(tid), [int(word, 16) for word in rest])
            for tid, *rest in map(str.split, re.split(r"\n(?= +\d)", text))]


def by_thread(items):
    threads = defaultdict(list)
    for item in items:
        threads[item[0]].append(item)
    return threads


@pytest.fixture(params=["own", "corpus"])
def windows(request):
    return request.getfixturevalue("captured" if request.param == "own" else "emulated")


@pytest.mark.parametrize("shape", ["paused", "aux-samples"])
def test_windows_become_branch_stacks(shape, windows, coretrail):
    capture = windows(shape)
    found, truth = by_thread(stacks(coretrail, capture, "L16")), by_thread(capture.samples())
    assert found.keys() == truth.keys()
    for tid in truth:
        assert [(sample.ip, sample.branches) for sample in found[tid]] == [
            (sample.ip, sample.branches) for sample in truth[tid]]


@pytest.mark.parametrize("shape", ["paused", "aux-samples"])
def test_windows_become_call_chains(shape, windows, coretrail):
    capture = windows(shape)
    found, truth = by_thread(chains(coretrail, capture, "G16")), by_thread(capture.samples())
    assert any(sample.returns for sample in capture.samples())
    for tid in truth:
        for (_, chain), sample in zip(found[tid], truth[tid], strict=True):
            # The truth stops at a system call, and a chain does not.
            assert chain[:len(sample.returns)] == sample.returns
    exact = sum(chain == (sample.returns or [sample.ip]) for tid in truth
                for (_, chain), sample in zip(found[tid], truth[tid]))
    assert exact > len(capture.samples()) / 2


@pytest.mark.parametrize("shape", ["paused", "aux-samples", "sampled"])
def test_attaching_keeps_the_samples(shape, captured, coretrail):
    capture, fields = captured(shape), "comm,pid,tid,cpu,time,period,event,ip"
    plain = coretrail(*capture.command("script", "--no-itrace", "-G", "-F", fields)).stdout
    assert plain and script(coretrail, capture, "G16L64", fields, "-G").stdout == plain


def test_continuous_trace_is_cut_at_each_sample(captured, coretrail):
    """Times between timestamps are estimates, and a step of several branches is not split."""
    capture = captured("sampled")
    found, truth = by_thread(stacks(coretrail, capture, "L256")), by_thread(capture.samples())
    for tid in truth:
        for sample, true in zip(found[tid], truth[tid], strict=True):
            count = len(true.branches)
            assert any(sample.branches[late:late + count] == true.branches for late in range(100))


def test_a_window_serves_one_sample(captured, coretrail):
    capture = captured("paused", window_every=4)
    found, truth = stacks(coretrail, capture, "L16"), capture.samples()
    with_history = sum(bool(sample.branches) for sample in truth)
    assert sum(bool(sample.branches) for sample in found) == with_history < len(truth) / 3
    kept = script(coretrail, capture, "L16", "ip,brstack", "--nonempty-brstack").stdout
    assert len(kept.splitlines()) == with_history


def test_call_chains_equal_the_shadow_stack(workload, run_emulated, record, coretrail):
    """With recursion, longjmp, a signal and threads."""
    capture = record(run_emulated(workload, 3, 2), shadow_period=37)
    truth = capture.shadow_stacks()
    assert len({shadow.tid for shadow in truth}) == 3 and max(len(shadow.visible) for shadow in truth) > 10
    found, whole = by_thread(chains(coretrail, capture, "i37ig200")), 0
    for tid, shadows in by_thread(truth).items():
        for (_, chain), shadow in zip(found[tid], shadows, strict=True):
            # A signal handler has a stack of its own.
            assert chain in ([shadow.ip, *shadow.visible, *shadow.hidden], [shadow.ip, *shadow.visible])
            whole += len(chain) == 1 + len(shadow.visible) + len(shadow.hidden)
    assert whole > 0.99 * len(truth) and sum(bool(shadow.hidden) for shadow in truth) > len(truth) / 4


@pytest.mark.parametrize("shape", ["thread-ete", "system-wide"])
def test_sparse_samples_have_the_history_of_dense_ones(shape, captured, coretrail):
    """Sparse samples skip most of the trace, unless branches are wanted too."""
    capture, fields = captured(shape), "event,tid,ip,brstack"
    skipping = script(coretrail, capture, "i5003ig8l9", fields).stdout
    walking = script(coretrail, capture, "i5003ig8l9r", fields).stdout
    assert skipping.count("instructions") > 10
    assert plain_lines(skipping) == [line for line in plain_lines(walking) if "branches" not in line]


def test_timed_output_is_in_order(captured, coretrail):
    text = script(coretrail, captured("system-wide"), "i100ib", "time", "--ns").stdout
    times = text.replace(":", "").split()
    assert len(set(times)) > 100 and times == sorted(times, key=float)


def test_calls_and_returns_are_branches(captured, coretrail):
    capture = captured()
    everything = plain_lines(script(coretrail, capture, "b", "flags,ip,addr").stdout)
    for letters, kinds in ("c", "tr|call"), ("r", "tr|return"), ("cr", "tr|call|return"):
        assert plain_lines(script(coretrail, capture, letters, "flags,ip,addr").stdout) == [
            line for line in everything if re.match(kinds, line)]


def test_skipping(captured, coretrail):
    capture = captured()
    everything = script(coretrail, capture, "i100ib", "event,ip").stdout.splitlines()
    assert script(coretrail, capture, "i100ibs1234", "event,ip").stdout.splitlines() == everything[1234:]


@pytest.mark.parametrize("period, instructions", [("i1us", 1000), ("i500ns", 500), ("i70t", 70),
                                                  ("i", 100_000),
                                                  ("i900", 900), ("i0us", 1)])
def test_period_units(period, instructions, captured, coretrail):
    capture = captured()
    periods = script(coretrail, capture, period, "period").stdout.split()
    assert periods == [str(instructions)] * (sum(capture.instructions().values()) // instructions)


@pytest.mark.parametrize("itrace, cause", [("x", "'x' is not supported"), ("i5l", "needs a unit"),
                                           ("il0", "from 1 to 1024"), ("g1025", "from 1 to 1024"),
                                           ("bs", "number of samples"), ("i" + "9" * 30, "too large")])
def test_wrong_text(itrace, cause, captured, coretrail):
    assert cause in script(coretrail, captured(), itrace, "ip", status=2).stderr


@pytest.mark.parametrize("shape, itrace", [("thread-ete", "L"), ("thread-ete", "G"), ("paused", "LZ")])
def test_attaching_needs_timestamps(shape, itrace, captured, coretrail):
    assert "needs timestamps" in script(coretrail, captured(shape), itrace, "ip", status=1).stderr


@pytest.mark.parametrize("name", ["small", "thread-etmv4", "retstack"])
def test_instruction_samples_equal_perf(name, emulated, coretrail, perf):
    ours, theirs = (script(program, emulated(name), "i1000i", "comm,tid,ip,sym,dso").stdout
                    for program in (coretrail, perf))
    assert ours and ours == theirs


def test_mixed_samples_come_in_the_order_of_perf(captured, coretrail, perf):
    """perf has no branch of its own for a system call, and so other ends of trace."""
    ours, theirs = (plain_lines(script(program, captured(), "i50ib", "event,ip,addr").stdout, drop_zero=True)
                    for program in (coretrail, perf))
    assert len(ours) > 10_000 and ours == theirs


def test_branch_flags_equal_perf(captured, coretrail, perf):
    ours, theirs = (plain_lines(script(program, captured(), "b", "flags,ip,addr").stdout, drop_zero=True)
                    for program in (coretrail, perf))
    assert {line.split()[0] for line in ours} == {"call", "return", "jcc", "jmp"} and ours == theirs


@pytest.mark.parametrize("letters, remark", [("l", "need i"), ("bg", "need i"), ("L", "there are none"),
                                             ("ilg", "")])
def test_letters_that_do_nothing_are_pointed_out(coretrail, captured, letters, remark):
    messages = coretrail(*captured("system-wide").command("script", f"--itrace={letters}", "--strict")).stderr
    assert remark in messages and bool(messages) == bool(remark)
