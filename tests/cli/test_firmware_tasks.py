"""The stacks of firmware's tasks, against a model of a scheduler that knows them."""
import random
from collections import Counter

import pytest
from test_firmware import SYSTICK, Firmware
from tracegen.etm3 import ASYNC, EXCEPTION_EXIT, PERIODIC, branch, isync, p_headers

# A name is a call. Tasks share more or fewer of the frames that lead to the switch.
FUNCTIONS = {
    "task_a": ["work", "yield", "step", "again"],
    "task_b": ["step", "work", "again"],
    "task_c": ["sleep", "work", "step", "again"],
    "task_d": ["work", "sleep", "again"],
    "step": ["sleep", "work", "return"],
    "sleep": ["yield", "nop", "return"],
    "yield": ["swap", "return"],
    "swap": ["nop", "nop", "nop", "nop", "return"],
    "work": ["nop", "nop", "return"],
    "tick": ["nop", "return"],
}
TASKS = [name for name in FUNCTIONS if name.startswith("task")]


@pytest.fixture(scope="module")
def firmware(coretrail, tmp_path_factory):
    return Firmware(coretrail, tmp_path_factory.mktemp("tasks"), "".join(
        f"function {name}\n" + "".join(
            {"nop": "nop", "return": "bx lr", "again": f"b {name}"}.get(step, f"bl {step}") + "\n"
            for step in steps) for name, steps in FUNCTIONS.items()))


def schedule(firmware, preempts, instructions=30000):
    """The trace of a run, and the instructions of each stack. A frame is a function and a place in it."""
    starts = {name: firmware[name] for name in FUNCTIONS}

    def address(name, place):
        return starts[name] + sum(4 if step in FUNCTIONS else 2 for step in FUNCTIONS[name][:place])

    chance, truth, stacks = random.Random(1), Counter(), [[[name, 0]] for name in TASKS]
    stack, trace = stacks[0], [ASYNC + isync("etmv3", starts[TASKS[0]])]
    for _ in range(instructions):
        name, place = frame = stack[-1]
        truth[";".join(name for name, _ in stack)] += 1
        step = FUNCTIONS[name][place]
        frame[1] = 0 if step == "again" else place + 1
        trace.append(p_headers("E"))
        if step in FUNCTIONS:
            stack.append([step, 0])
        elif step == "return":
            stack.pop()
            if name == ("tick" if preempts else "swap"):
                stack = chance.choice(stacks)
            trace.append(EXCEPTION_EXIT * (name == "tick") + branch(address(*stack[-1])))
        elif name != "tick" and chance.random() < 0.05:
            stack.append(["tick", 0])
            trace.append(branch(starts["tick"], SYSTICK))
        elif chance.random() < 0.01:
            trace.append(ASYNC + isync("etmv3", address(*stack[-1]), PERIODIC))
    return b"".join(trace), truth


def stacks_with_any_threads(firmware, trace):
    one, *others = (firmware.stacks(trace, f"-j{jobs}", "--strict", env={"CORETRAIL_CHUNK_BYTES": "1024"})
                    for jobs in (1, 2, 5))
    assert others == [one, one]
    return one


def test_tasks_that_switch_by_a_return_keep_their_stacks(firmware):
    trace, truth = schedule(firmware, preempts=False)
    stacks = stacks_with_any_threads(firmware, trace)
    assert stacks == firmware.stacks(trace) and sum(stacks.values()) == truth.total()
    own = [stack for stack in truth if stack.split(";")[-1] in TASKS or ";work" in stack]
    # Tasks that are both in `step` differ only once it returns.
    own = [stack for stack in own if ";step" not in stack]
    assert len(own) > 8 and {stack: stacks[stack] for stack in own} == {stack: truth[stack] for stack in own}
    assert all(any(true.endswith(stack) for true in truth) for stack in stacks)
    within = firmware.stacks(trace, "--within=task_d")
    assert within == {stack: count for stack, count in stacks.items() if stack.startswith("task_d")}


def test_no_preempted_task_is_charged_to_another(firmware):
    trace, truth = schedule(firmware, preempts=True)
    stacks = stacks_with_any_threads(firmware, trace)
    whole = {stack: count for stack, count in stacks.items() if stack.startswith("task")}
    assert sum(stacks.values()) == truth.total()
    assert all(count <= truth[stack] for stack, count in whole.items())
    assert sum(whole.values()) > 0.98 * truth.total()
