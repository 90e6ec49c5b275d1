"""The overflow handler's cost in instructions, for its test and its benchmark."""
from .emulator import ANY, Event

CYCLES_VALID = 1 << 15


def budget(records):
    return 25 * records + 300


def measure(record, depth, backend="sbi", output=False, cycle_counts=False):
    """The dearest overflow that found all DEPTH records valid."""
    run = record(Event(ANY, 2003), backend=backend, depth=depth, measure=True, output=output,
                 injected=[100 << 16 | CYCLES_VALID] * cycle_counts)
    return max(cost for cost in run.costs if cost.records == depth)
