"""The generator's captures are checked by a decoder that is not ours."""
import pytest
from tracegen.capture import branch_counts


@pytest.mark.parametrize("shape", ["thread-ete", "thread-etmv4", "retstack", "speculative", "cycles",
                                   "system-wide", "paused"])
def test_perf_finds_the_true_edges(shape, captured, perf):
    capture = captured(shape)
    output = perf(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr")).stdout
    assert branch_counts(output) == capture.edges()
