"""Small recordings for the tests of binaries, with records that the trace assembler does not write."""
import contextlib

from tracegen.capture import branch_counts, plain_lines
from tracegen.packets import PacketAssembler
from tracegen.perfdata import Origin, PerfWriter, Recording

THREAD = Origin(100, 100, 0, 1)
LATER = Origin(100, 100, 0, 2)


@contextlib.contextmanager
def recording(path, more_features=None):
    class Writer(PerfWriter):
        def _features(self):
            return dict(sorted({**super()._features(), **(more_features or {})}.items()))

        def _header(self, data_size, features):
            bits = sum(1 << feature for feature in features)
            return super()._header(data_size, [])[:-32] + bits.to_bytes(32, "little")

    with open(path, "wb") as file:
        writer = Writer(file, Recording(kernel=True, sample_period=1))
        writer.comm(THREAD, "app")
        yield writer
        writer.finish()


def add_trace(writer, *packets, origin=LATER):
    assembler = PacketAssembler(writer.recording.unit, lambda text: int(text, 0))
    data = b"".join(map(assembler.assemble, packets))
    writer.announce_cpu(origin)
    writer.aux(origin, len(data))
    writer.auxtrace(origin, data)


def branches(coretrail, data, *options, **keywords):
    output = coretrail("script", "-i", data, "--itrace=b", "-F", "tid,ip,addr", *options, **keywords).stdout
    return {(source, target) for _, source, target in branch_counts(output)}


def sampled_symbols(program, data, *options):
    """The symbol and offset of each recorded sample, by coretrail or by perf."""
    output = program("script", "-i", data, "--no-itrace", "-F", "ip,sym,symoff", *options).stdout
    return [line.split(maxsplit=1)[1] for line in plain_lines(output)]
