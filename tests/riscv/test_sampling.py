"""The driver on QEMU's CTR, against what the programs really execute."""
import itertools

import pytest

from . import cost
from .emulator import (ABORT_TX, ANY, ANY_CALL, ANY_RETURN, BRANCHES, CALL, CALL_STACK, COND, COUNTERS,
                       CTR_CPU, CYCLES, HV, HW_INDEX, IN_TX, IND_CALL, IND_JUMP, KERNEL, NO_CYCLES, NO_FLAGS,
                       NO_TX, PRIV_SAVE, TYPE_SAVE, USER, Event, Refused)

TRAPS = {"SYSCALL", "IRQ", "ERET"}
JUMPS = {"COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "UNKNOWN"}
ADMITTED = {
    ANY: JUMPS | TRAPS,
    ANY_CALL: {"CALL", "IND_CALL", "SYSCALL", "IRQ"},
    ANY_RETURN: {"RET", "ERET"},
    CALL: {"CALL"},
    IND_CALL: {"IND_CALL"},
    COND: {"COND"},
    IND_JUMP: {"IND"},
    COND | IND_CALL | ANY_RETURN: {"COND", "IND_CALL", "RET", "ERET"},
    ANY | TYPE_SAVE | NO_FLAGS | NO_CYCLES | HW_INDEX: JUMPS | TRAPS,
}
BUSY = {"tasks": 3, "time_slice": 4000}


def positions(run, event=0):
    """Each sample of a lone task, with the number of instructions that ran before it."""
    samples = [sample for sample in run.samples if sample.event == event]
    assert len(samples) > 20
    return list(zip(samples, itertools.accumulate(sample.period for sample in samples)))


def assert_exact(run, execution, depth, types=None, event=0):
    for sample, position in positions(run, event):
        assert sample.ip == execution.pcs[position]
        assert sample.branches == execution.history(position, depth, types)


def branches_of(run, event=0):
    return [branch for sample in run.samples if sample.event == event for branch in sample.branches]


def foreign_branches(run, executions):
    """Those with an end in the code of another task than the sample's."""
    return [branch for sample in run.samples for branch in sample.branches
            for tid, other in executions.items()
            if tid != sample.tid and {branch.source, branch.target} & other.addresses]


def follow_tasks(run, executions, agrees, event=0):
    for tid, execution in executions.items():
        samples = sorted((sample for sample in run.samples if (sample.tid, sample.event) == (tid, event)),
                         key=lambda sample: sample.time)
        assert len(samples) > 20
        execution.follow(samples, lambda sample, position: agrees(execution, sample, position))


def is_recent_history(execution, sample, position):
    return sample.branches == execution.history(position, len(sample.branches))


def is_call_stack(execution, sample, position):
    return tuple(sample.branches) == execution.call_stacks[position]


@pytest.mark.parametrize("backend, depth", [("sbi", 16), ("sbi", 64), ("sbi", 256), ("sbi", 0),
                                            ("delegated", 256)])
def test_exact_branch_sequences(record, executions, backend, depth):
    run = record(Event(ANY), backend=backend, depth=depth)
    assert_exact(run, executions[1], depth or 256)
    assert run.counts == [len(executions[1].pcs)]
    assert [sample.period for sample in run.samples] == [211] * (run.counts[0] // 211)


def test_period_of_one_samples_every_instruction(record, executions):
    run = record(Event(ANY, 1), delete_at=3000)
    assert len(run.samples) == 3000
    assert_exact(run, executions[1], 16)


@pytest.mark.parametrize("branch_filter", ADMITTED)
def test_filter_in_user_mode(record, executions, branch_filter):
    run = record(Event(branch_filter | USER))
    assert_exact(run, executions[1], 16, ADMITTED[branch_filter])
    assert {branch.type for branch in branches_of(run)} == ADMITTED[branch_filter] - TRAPS


@pytest.mark.parametrize("branch_filter", ADMITTED)
def test_filter_in_both_modes(record, executions, code, branch_filter):
    run = record(Event(branch_filter | USER | KERNEL), depth=256, time_slice=4000)
    branches = branches_of(run)
    assert {branch.type for branch in branches} == ADMITTED[branch_filter]
    assert all(branch.type in ("IRQ", code[branch.source].kind) for branch in branches)
    for sample, position in positions(run):
        own = [branch for branch in sample.branches
               if branch.source in executions[1].addresses and branch.type in JUMPS]
        assert own == executions[1].history(position, len(own), ADMITTED[branch_filter])


def assert_kernel_only(branches, executions, code):
    user_code = set().union(*(execution.addresses for execution in executions.values()))
    assert not any({branch.source, branch.target} & user_code for branch in branches)
    assert {branch.type for branch in branches if not branch.source} == {"SYSCALL", "IRQ"}
    assert {branch.type for branch in branches if not branch.target} == {"ERET"}
    assert "kernel_trap" in {code[branch.target].function for branch in branches if branch.type == "CALL"}


def test_kernel_filter(record, executions, code):
    assert_kernel_only(branches_of(record(Event(ANY | KERNEL), depth=256, time_slice=4000)), executions, code)


@pytest.mark.parametrize("branch_filter", [ANY | ABORT_TX, ANY | IN_TX, ANY | NO_TX, ANY | PRIV_SAVE,
                                           ANY | COUNTERS, USER, ANY | HV])
def test_impossible_filters_are_refused(record, branch_filter):
    with pytest.raises(Refused, match="CTR has no such branch filter"):
        record(Event(branch_filter))


@pytest.mark.parametrize("cpu", [CTR_CPU + ",h=on", CTR_CPU + ",h=off"])
def test_hypervisor_bit_is_accepted_and_opens_no_kernel_branches(record, executions, cpu):
    assert_exact(record(Event(ANY | USER | HV), cpu=cpu), executions[1], 16)


@pytest.mark.parametrize("depth", [16, 256])
@pytest.mark.parametrize("harts", [1, 2])
def test_no_sample_holds_a_branch_of_another_task(record, executions, depth, harts):
    run = record(Event(ANY), depth=depth, harts=harts, **BUSY)
    assert not foreign_branches(run, executions)
    follow_tasks(run, executions, is_recent_history)
    assert max(len(sample.branches) for sample in run.samples) == depth
    placements = {(sample.cpu, sample.tid) for sample in run.samples}
    assert placements == set(itertools.product(range(harts), executions))


@pytest.mark.parametrize("depth", [16, 256])
def test_branches_leak_without_the_switch_hook(record, executions, depth):
    run = record(Event(ANY), depth=depth, backend="without switch hook", **BUSY)
    assert foreign_branches(run, executions)


def test_tasks_stay_apart_while_the_kernel_is_recorded(record, executions):
    run = record(Event(ANY | USER | KERNEL), depth=256, **BUSY)
    assert "ERET" in {branch.type for branch in branches_of(run)}
    assert not foreign_branches(run, executions)


def test_two_events_get_their_own_share_of_the_union(record, executions):
    run = record(Event(COND), Event(ANY_CALL, 307, CYCLES), depth=32)
    for event, branch_filter in enumerate([COND, ANY_CALL]):
        for sample, position in positions(run, event):
            union = executions[1].history(position, 32, ADMITTED[COND] | ADMITTED[ANY_CALL])
            assert sample.branches == [branch for branch in union if branch.type in ADMITTED[branch_filter]]


def test_user_and_kernel_events_see_only_their_own_mode(record, executions, code):
    run = record(Event(ANY | USER), Event(ANY | KERNEL, 307, CYCLES), depth=256, time_slice=4000)
    for sample, position in positions(run):
        assert sample.branches and is_recent_history(executions[1], sample, position)
    assert_kernel_only(branches_of(run, 1), executions, code)


@pytest.mark.parametrize("option", ["stop_at", "delete_at"])
def test_ending_one_event_leaves_the_other_recording(record, executions, option):
    run = record(Event(ANY), Event(COND, 307, CYCLES), **{option: 10})
    assert_exact(run, executions[1], 16)
    assert [sample.event for sample in run.samples].count(1) == 4


def test_overflow_of_an_event_without_branches_thaws_recording(record, executions):
    run = record(Event(ANY), Event(0, 37, CYCLES))
    assert_exact(run, executions[1], 16)
    assert len(positions(run, 1)) == run.counts[1] // 37


def test_counting_beside_sampling(record, executions):
    run = record(Event(ANY), Event(0, 0, CYCLES))
    assert_exact(run, executions[1], 16)
    assert run.counts == [len(executions[1].pcs)] * 2


def test_only_the_sret_of_the_handler_is_recorded(record, code):
    run = record(Event(ANY | USER | KERNEL), depth=256)
    assert len(run.samples) > 100
    for earlier, sample in zip(run.samples[1:], run.samples[2:]):
        history, before = sample.branches, earlier.branches
        start = next(i for i in range(1, 256) if history[i:] == before[:256 - i])
        assert (history[start - 1].type, history[start - 1].target) == ("ERET", earlier.ip)
    assert not any("overflow" in code[branch.source].function for branch in branches_of(run))


@pytest.mark.parametrize("branch_filter, harts", [(CALL_STACK, 1), (CALL_STACK | ANY, 1), (CALL_STACK, 2)])
def test_call_stacks_survive_switches(record, executions, branch_filter, harts):
    """The last two tasks start with nothing saved, and each hart starts and ends with no task."""
    run = record(Event(branch_filter), harts=harts, **BUSY)
    follow_tasks(run, executions, is_call_stack)
    assert max(len(sample.branches) for sample in run.samples) == 9


def test_call_stacks_are_exact_at_every_instruction(record, executions):
    run = record(Event(CALL_STACK, 1), delete_at=1000)
    assert all(is_call_stack(executions[1], *placed) for placed in positions(run))
    assert "UNKNOWN" in {branch.type for branch in branches_of(run)}


def test_recording_the_kernel_leaves_saved_call_stacks_whole(record, executions):
    run = record(Event(CALL_STACK | USER), Event(CALL_STACK | USER | KERNEL, 307, CYCLES), depth=32, **BUSY)
    follow_tasks(run, executions, is_call_stack)
    assert not foreign_branches(run, executions)


def test_call_stacks_mix_without_the_switch_hook(record, executions):
    assert foreign_branches(record(Event(CALL_STACK), backend="without switch hook", **BUSY), executions)


@pytest.mark.parametrize("declined", [0, NO_CYCLES, NO_FLAGS])
def test_cycle_counts_and_mispredictions(record, declined):
    fields = [(0, 0), (0, 4095), (1, 0), (1, 4095), (2, 1), (4, 4095), (5, 0), (15, 4095)]
    counts = [0, 4095, 4096, 8191, 8194, 65528, 65535, 65535]
    words = [exponent << 28 | mantissa << 16 for exponent, mantissa in fields]
    injected = [word | cost.CYCLES_VALID | i % 2 for i, word in enumerate(words)] + words
    branches = record(Event(ANY | declined), injected=injected).samples[-1].branches
    assert [branch.cycles for branch in branches] == ([0] * 8 if declined == NO_CYCLES else counts) + [0] * 8
    assert [branch.mispredicted for branch in branches] == [False, declined != NO_FLAGS] * 4 + [False] * 8
    assert not any(branch.target % 2 for branch in branches)


def test_a_full_buffer_drops_whole_samples_and_records_the_loss(record, executions):
    run = record(Event(ANY), buffer_size=2000, time_slice=30000)
    assert len(run.lost) > 3
    assert len(run.samples) + sum(run.lost) == run.counts[0] // 211
    assert all(len(sample.branches) == 16 for sample in run.samples)
    follow_tasks(run, {1: executions[1]}, is_recent_history)


@pytest.mark.parametrize("backend, cpu", [("legacy", CTR_CPU), ("sbi", "rv64")])
def test_fixed_counters_count(record, executions, backend, cpu):
    run = record(Event(0, 0, exclude_kernel=False), Event(0, 0, CYCLES, exclude_kernel=False),
                 backend=backend, cpu=cpu)
    assert all(0 < count - len(executions[1].pcs) < 5000 for count in run.counts)


@pytest.mark.parametrize("events, options, message", [
    ([Event(ANY)], {"backend": "legacy"}, "this back end cannot sample branches"),
    ([Event(0)], {"backend": "legacy"}, "need Sscofpmf"),
    ([Event(ANY)], {"cpu": "rv64,smctr=on,ssctr=on"}, "need Sscofpmf"),
    ([Event(ANY)], {"cpu": "rv64,sscofpmf=on"}, "needs Ssctr and Sscsrind"),
    ([Event(ANY)], {"backend": "delegated", "cpu": CTR_CPU}, "not delegated"),
    ([Event(ANY)], {"depth": 512}, "does not offer this CTR depth"),
    ([Event(ANY, config=BRANCHES)], {}, "no free counter"),
    ([Event(ANY, 10, exclude_kernel=False)], {}, "1000 or more"),
    ([Event(ANY), Event(COND)], {}, "already has this event"),
    ([Event(ANY), Event(CALL_STACK, config=CYCLES)], {}, "cannot be told"),
])
def test_refusals_name_the_cause(record, events, options, message):
    with pytest.raises(Refused, match=message):
        record(*events, **options)


@pytest.mark.parametrize("backend", ["sbi", "delegated"])
def test_the_shortest_kernel_periods_let_tasks_finish(record, backend):
    run = record(Event(ANY, 1000, exclude_kernel=False), Event(ANY, 1000, CYCLES, exclude_kernel=False),
                 backend=backend, **BUSY)
    sampled = {(sample.event, sample.tid) for sample in run.samples}
    assert sampled == set(itertools.product([0, 1], [1, 2, 3]))


@pytest.mark.parametrize("depth", [16, 256])
def test_cost_of_the_handler(record, depth):
    budget = cost.budget(depth)
    assert 10 * depth < cost.measure(record, depth, "sbi", cycle_counts=True).driver <= budget
    assert 10 * depth < cost.measure(record, depth, "delegated", cycle_counts=True).total <= budget
