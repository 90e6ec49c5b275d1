"""The vdso, for which perf records neither a build ID nor a copy."""
import os
import re
import struct
import tarfile
from pathlib import Path

import pytest
from recording import LATER, THREAD, recording, sampled_symbols
from tracegen import perfdata
from tracegen.elf import Elf
from tracegen.perffile import PerfFile

HOSTNAME, OSRELEASE = 3, 4
START = 0x7f00_0000_0000


def feature(text):
    return struct.pack("<I", 128) + text.encode().ljust(128, b"\0")


@pytest.fixture(scope="module")
def vdso(tmp_path_factory):
    """This process's, which the program under test has too."""
    place = re.search(r"(\w+)-(\w+) .*\[vdso]", Path("/proc/self/maps").read_text())
    if not place or "CORETRAIL_PROGRAM" in os.environ:
        pytest.skip("the program is emulated, or the kernel gives no vdso")
    start, end = (int(text, 16) for text in place.groups())
    path = tmp_path_factory.mktemp("vdso") / "[vdso]"
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        path.write_bytes(os.pread(memory.fileno(), end - start, start))
    return Elf(path)


def record_call(path, vdso, start=START, kernel_id=None, **changes):
    """A sample at the start of clock_getres."""
    host = {"name": os.uname().nodename, "release": os.uname().release, "machine": os.uname().machine,
            **changes}
    address = next(value for name, value in vdso.symbols(dynamic=True).items() if "clock_getres" in name)
    with recording(path, {HOSTNAME: feature(host["name"]), OSRELEASE: feature(host["release"]),
                          perfdata.FEATURE_ARCH: feature(host["machine"])}) as writer:
        if kernel_id:
            writer.build_id("[kernel.kallsyms]", kernel_id, perfdata.KERNEL)
            writer.mmap(THREAD, "[kernel.kallsyms]_text", 2 ** 63, 4096, 2 ** 63, perfdata.KERNEL)
        writer.mmap(THREAD, "[vdso]", start, len(vdso.data), 0)
        writer.sample(LATER, start + address - vdso.code()[0].address)
    return path


def is_named(coretrail, data, *options):
    return sampled_symbols(coretrail, data, *options)[0].endswith("clock_getres+0x0")


def test_the_running_one_serves_on_the_traced_machine(coretrail, vdso, tmp_path):
    data = record_call(tmp_path / "perf.data", vdso)
    assert is_named(coretrail, data) and is_named(coretrail, data, "--symfs", tmp_path)


@pytest.mark.parametrize("change", [{"name": "another"}, {"release": "2.6.0"}, {"machine": "unknown"},
                                    {"start": 0xf7000000}, {"kernel_id": b"\x5a" * 20}], ids=str)
def test_it_does_not_stand_in_for_another(coretrail, vdso, tmp_path, change):
    if "kernel_id" in change and not os.access("/sys/kernel/notes", os.R_OK):
        pytest.skip("the running kernel does not show its build ID")
    data = record_call(tmp_path / "perf.data", vdso, **change)
    assert not is_named(coretrail, data)
    assert re.search(r"missing +\[vdso", coretrail("info", "-i", data).stdout)


def test_a_copy_can_be_given(coretrail, vdso, tmp_path):
    data = record_call(tmp_path / "perf.data", vdso, name="another")
    assert is_named(coretrail, data, "--with-binary", vdso.path)


def test_an_archive_carries_it_to_another_machine(coretrail, vdso, tmp_path):
    data = record_call(tmp_path / "perf.data", vdso)
    coretrail("archive", "--strict", "-i", data, "-o", tmp_path / "here.tar")
    PerfFile.read(data).with_feature(HOSTNAME, feature("another")).save(data)
    with tarfile.open(tmp_path / "here.tar") as here:
        assert vdso.data.startswith(here.extractfile("[vdso]").read())
        with tarfile.open(tmp_path / "there.tar", "w", format=tarfile.GNU_FORMAT) as there:
            there.add(data, "perf.data")
            there.addfile(here.getmember("[vdso]"), here.extractfile("[vdso]"))
    assert is_named(coretrail, tmp_path / "there.tar")
    refused = coretrail("archive", "--strict", "-i", data, "-o", tmp_path / "late.tar", status=1)
    assert "on the traced machine" in refused.stderr
