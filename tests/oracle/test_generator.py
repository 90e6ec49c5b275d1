"""The generator's captures are checked by a decoder that is not ours."""
import pytest
from tracegen.capture import branch_counts


def test_perf_reads_the_container_of_perf_7(workload, run_emulated, record, perf):
    capture = record(run_emulated(workload), shape="fleet", copies=6, cpus=4, strobes=3)
    output = perf(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr")).stdout
    assert branch_counts(output) == capture.edges()


@pytest.mark.parametrize("shape", ["thread-ete", "thread-etmv4", "retstack", "speculative", "cycles",
                                   "system-wide", "paused"])
def test_perf_finds_the_true_edges(shape, captured, perf):
    capture = captured(shape)
    output = perf(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr")).stdout
    assert branch_counts(output) == capture.edges()
