"""Arm's snapshot folders as people edit them, and bare buffers."""
import os
import re

import pytest
from tracegen.capture import plain_lines
from tracegen.unit import Unit

LOOP = """
code app at=0x8000
    function main
    nop
    b.ne main
    b main
trace
    start main
    atoms E N E
    repeat 400 atoms E
"""
RANGES = ["10 8000 8008 2 E", "10 8000 8008 2 N", "10 8008 800c 1 E", *["10 8000 8008 2 E"] * 400]
SYNC, HALF_SYNC = b"\xff\xff\xff\x7f", b"\xff\x7f"


@pytest.fixture
def folder(assemble):
    return assemble("record core=Cortex-A53 framed" + LOOP).folder


def ranges(coretrail, *arguments):
    return plain_lines(coretrail("dump", "--ranges", "--strict", "-i", *arguments).stdout)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def keys_in_capitals(text):
    return re.sub(r"(?m)^[^=\n]*|coresight|core$|sink|0x\w+", lambda found: found[0].upper(), text)


EDITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "case": keys_in_capitals,
    "comments": lambda text: "; café\n# two\n" + text.replace("\n", " ; why\n"),
    "spaces": lambda text: text.replace("=", " =\t").replace("\n", "  \n\n   ").replace("]", " ]"),
    "quotes": lambda text: re.sub(r"=(.+)", r'="\1"', text),
    "backslashes": lambda text: re.sub(r"=(\w+\.(bin|ini))", r"=.\\\1", text),
    "no last newline": str.rstrip,
    "register addresses": lambda text: re.sub(r"(TRC\w+)=", r"\1(id:0x78)=", text),
    "long comment": lambda text: ";" + "x" * 5000 + "\n" + text,
}


@pytest.mark.parametrize("name", EDITS)
def test_edited_files(coretrail, folder, name):
    for path in folder.glob("*.ini"):
        path.write_bytes(EDITS[name](path.read_text()).encode())
    assert ranges(coretrail, folder) == RANGES


@pytest.mark.parametrize("file, old, new, message", [
    ("cpu0.ini", "address=0x8000", "address=0100000", r"cpu0.ini:\d+: address=0100000: expected"),
    ("unit0.ini", "TRCIDR0=", "TRCIDR00=", "unit0.ini needs a valid TRCIDR0"),
    ("unit0.ini", "name=unit0", "name=other", r"trace.ini:\d+: no device is named unit0"),
    ("trace.ini", "format=coresight", "format=frames", "expected coresight"),
    ("trace.ini", "buffers=buffer0", "buffers=buffer0,buffer1", r"under \[buffer1\]"),
    ("trace.ini", "[buffer0]", "buffer0", r"trace.ini:\d+: expected \[SECTION\]"),
    ("trace.ini", "trace.bin", "absent.bin", "cannot read .*absent.bin")])
def test_mistakes_are_named(coretrail, folder, file, old, new, message):
    edit(folder / file, old, new)
    assert re.search(message, coretrail("stat", "-i", folder, status=1).stderr.splitlines()[-1])


def test_buffers_come_in_the_order_of_their_sections(coretrail, assemble, folder):
    other = assemble("record core=Cortex-A53 framed" + LOOP.split("trace")[0] +
                     "trace\n start main+4\n atoms N").folder
    (folder / "other.bin").write_bytes((other / "trace.bin").read_bytes())
    edit(folder / "trace.ini", "buffers=buffer0", "buffers=buffer0,early")
    edit(folder / "trace.ini", "[buffer0]", "[early]\nname=sink\nfile=other.bin\nformat=coresight\n[buffer0]")
    assert ranges(coretrail, folder / "snapshot.ini") == ["10 8004 8008 1 N", *RANGES]


def test_a_buffer_in_several_files(coretrail, folder):
    trace = (folder / "trace.bin").read_bytes()
    (folder / "trace.bin").write_bytes(trace[:37])
    (folder / "rest.bin").write_bytes(trace[37:])
    edit(folder / "trace.ini", "trace.bin", "trace.bin, rest.bin")
    assert ranges(coretrail, folder) == RANGES


def from_a_port(frames):
    """Capture starts inside a frame, and syncs of both sizes fill the idle time."""
    return b"\x21\x55\xaa\x01" + b"".join(SYNC + frames[at:at + 6] + HALF_SYNC + frames[at + 6:at + 32]
                                          for at in range(0, len(frames), 32))


def from_a_probe(frames):
    port = from_a_port(frames)
    return b"".join(port[at:at + 504].ljust(504, b"\0") + b"\x11" * 8 for at in range(0, len(port), 504))


@pytest.mark.parametrize("name, change", [("coresight", from_a_port), ("dstream_coresight", from_a_port),
                                          ("dstream_coresight", from_a_probe)])
def test_trace_ports(coretrail, folder, name, change):
    (folder / "trace.bin").write_bytes(change((folder / "trace.bin").read_bytes() * 3))
    edit(folder / "trace.ini", "format=coresight", f"format={name}")
    assert ranges(coretrail, folder) == RANGES * 3


def test_software_trace_is_named(coretrail, folder):
    edit(folder / "unit0.ini", "type=ETE", "type=STM")
    assert "STM trace" in coretrail("stat", "-i", folder, status=1).stderr


@pytest.mark.parametrize("framing", ["raw", "frames", "tpiu"])
def test_bare_buffer_and_elf(coretrail, assemble, framing):
    folder = assemble("record core=Cortex-A53" + " framed" * (framing != "raw") + LOOP).folder
    if framing == "tpiu":
        (folder / "trace.bin").write_bytes(from_a_port((folder / "trace.bin").read_bytes()))
    registers = ",".join(f"{name}={value:#x}" for name, value in Unit().registers(0x10).items())
    assert ranges(coretrail, folder / "trace.bin", "--raw-protocol=ete", "--raw-framing", framing,
                  "--raw-registers", registers, "--raw-image", folder / "binaries/app") == RANGES


@pytest.mark.parametrize("contradictions, rounds, status", [(40, 1, 1), (3, 1, 0), (40, 20, 0)])
def test_an_image_that_a_bare_buffer_contradicts(coretrail, assemble, contradictions, rounds, status):
    lines = ["start main", f"repeat {rounds} atoms E", "atoms N"] * contradictions
    folder = assemble("\n    ".join(["record core=Cortex-A53\ncode app at=0x8000", "function main", "nops 99",
                                     "b main\ntrace", *lines])).folder
    result = coretrail("stat", "-i", folder / "trace.bin", "--core=cortex-a53", "--raw-image",
                       folder / "binaries/app", status=status)
    assert ("the trace contradicts" if status else f"{contradictions} gaps where") in result.stderr


@pytest.mark.parametrize("kind", ["fifo", "terminal"])
@pytest.mark.parametrize("name", ["trace.bin", "memory0.bin", "unit0.ini", "trace.ini"])
def test_nothing_blocks_on_what_a_snapshot_names(coretrail, folder, name, kind):
    (folder / name).unlink()
    ends = os.openpty()
    if kind == "fifo":
        os.mkfifo(folder / name)
    else:
        (folder / name).symlink_to(os.ttyname(ends[1]))
    assert name in coretrail("stat", "-i", folder, status=1).stderr
    for end in ends:
        os.close(end)
