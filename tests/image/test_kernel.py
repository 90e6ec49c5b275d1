"""The kernel and its modules, from each kind of file that can stand for them."""
import struct
import subprocess

import pytest
from recording import LATER, THREAD, add_trace, branches, recording, sampled_symbols
from tracegen.code import link
from tracegen.perfdata import KERNEL

LINKED, LOADED, MODULE = 0xffff800080000000, 0xffffc12345600000, 0xffffc12340000000
KERNEL_CODE = "_text:\nnop\nfunction idle\nnop\nb idle\nfunction service\nret"
IDLE, SERVICE = LOADED + 4, LOADED + 12
KALLSYMS = f"{LOADED:x} T _text\n{IDLE:x} t idle\n{SERVICE:x} T service\n"


@pytest.fixture(scope="module")
def vmlinux(tmp_path_factory):
    return link(tmp_path_factory.mktemp("kernel") / "vmlinux", KERNEL_CODE, "a64", LINKED, {})


def record_kernel(path, vmlinux, start, *packets, module=None):
    with recording(path) as writer:
        writer.build_id("[kernel.kallsyms]", vmlinux.build_id, KERNEL)
        writer.mmap(THREAD, "[kernel.kallsyms]_text", LOADED, 0x1000, LOADED, KERNEL)
        if module:
            writer.mmap(THREAD, str(module), MODULE, 0x1000, 0, KERNEL)
        add_trace(writer, f"start {start} el=1", *packets)
        writer.sample(LATER, start)
    return path


def test_vmlinux_is_moved_to_where_it_ran(coretrail, vmlinux, tmp_path):
    data = record_kernel(tmp_path / "perf.data", vmlinux, IDLE, "atoms EE")
    assert branches(coretrail, data, "--vmlinux", vmlinux.path) == {(IDLE + 4, IDLE)}
    assert sampled_symbols(coretrail, data, "--vmlinux", vmlinux.path) == ["idle+0x0"]
    assert "--vmlinux" in coretrail("stat", "-i", data, status=1).stderr


def test_another_vmlinux_is_refused(coretrail, vmlinux, tmp_path):
    other = link(tmp_path / "vmlinux", KERNEL_CODE + "\nnop", "a64", LINKED, {})
    data = record_kernel(tmp_path / "perf.data", vmlinux, IDLE, "atoms EE")
    assert other.build_id.hex() in coretrail("stat", "-i", data, "--vmlinux", other.path, status=1).stderr


def test_kallsyms_from_another_boot(coretrail, vmlinux, tmp_path):
    data = record_kernel(tmp_path / "perf.data", vmlinux, IDLE + 4)
    entry = tmp_path / "cache/.build-id" / vmlinux.build_id.hex()[:2] / vmlinux.build_id.hex()[2:]
    entry.mkdir(parents=True)
    (entry / "kallsyms").write_text(KALLSYMS.replace("c12345", "d98765"))
    assert sampled_symbols(coretrail, data, "--kallsyms", entry / "kallsyms") == ["idle+0x4"]
    assert sampled_symbols(coretrail, data, "--buildid-dir", tmp_path / "cache") == ["idle+0x4"]
    coretrail("archive", "-i", data, "--kallsyms", entry / "kallsyms", "-o", tmp_path / "archive")
    assert sampled_symbols(coretrail, tmp_path / "archive") == ["idle+0x4"]


def test_huge_kallsyms_is_refused_and_not_read_in_part(coretrail, vmlinux, tmp_path):
    data = record_kernel(tmp_path / "perf.data", vmlinux, IDLE + 4)
    with open(tmp_path / "kallsyms", "w") as file:
        file.write(KALLSYMS)
        file.truncate(257 << 20)
    result = coretrail("script", "-i", data, "--no-itrace", "--kallsyms", tmp_path / "kallsyms", status=1)
    assert "kallsyms: File too large" in result.stderr


def write_kcore(path, parts):
    """As perf copies it: an ELF core file with program headers alone."""
    offsets = [64 + 56 * len(parts) + 0x100 * index for index in range(len(parts))]
    path.write_bytes(
        struct.pack("<4s3B9xHHIQQQI3H6x", b"\x7fELF", 2, 1, 1, 4, 183, 1, 0, 64, 0, 0, 64, 56, len(parts)) +
        b"".join(struct.pack("<II6Q", 1, 7, offset, address, 0, len(code), len(code), 4096)
                 for offset, (address, code) in zip(offsets, parts.items())) +
        b"".join(code.ljust(0x100, b"\0") for code in parts.values()))


def branch(source, target):
    return struct.pack("<I", 0x14000000 | (target - source) // 4 & 0x3ffffff)


@pytest.mark.parametrize("with_vmlinux", [False, True])
def test_kcore_has_the_code_as_it_was_patched(coretrail, vmlinux, tmp_path, with_vmlinux):
    folder = tmp_path / "perf.data/kcore_dir"
    folder.mkdir(parents=True)
    unrecorded = MODULE + 0x100000
    write_kcore(folder / "kcore", {IDLE: branch(IDLE, MODULE), MODULE: branch(MODULE, unrecorded),
                                   unrecorded: branch(unrecorded, IDLE)})
    (folder / "kallsyms").write_text(f"{KALLSYMS}{MODULE:x} t probe\t[my_driver]\n")
    data = record_kernel(tmp_path / "perf.data/data", vmlinux, MODULE, "atoms EEE", "atoms E",
                         module="/lib/modules/my-driver.ko")
    alone = tmp_path / "alone.data"
    alone.write_bytes(data.read_bytes())
    options = ["--vmlinux", vmlinux.path] * with_vmlinux
    sources = [[data.parent], [alone, "--kallsyms", folder / "kallsyms"]]
    for index in range(2):
        coretrail("archive", "-i", *sources[index], *options, "-o", tmp_path / f"{index}.tar")
        sources.append([tmp_path / f"{index}.tar"])
    for source in sources:
        assert branches(coretrail, *source, *options) == {
            (IDLE, MODULE), (MODULE, unrecorded), (unrecorded, IDLE)}
        assert sampled_symbols(coretrail, *source, *options) == ["probe+0x0"]


@pytest.mark.parametrize("compressor, suffix", [("gzip", "gz"), ("xz", "xz"), ("zstd", "zst")])
def test_compressed_module(coretrail, vmlinux, tmp_path, compressor, suffix):
    link(tmp_path / "driver.ko", "function probe\nnop\nb service", "a64", 0, {}, module=True)
    subprocess.run([compressor, "-q", tmp_path / "driver.ko"], check=True)
    data = record_kernel(tmp_path / "perf.data", vmlinux, MODULE, "atoms EE",
                         module=tmp_path / f"driver.ko.{suffix}")
    assert branches(coretrail, data, "--vmlinux", vmlinux.path) == {(MODULE + 4, SERVICE)}
    assert sampled_symbols(coretrail, data) == ["probe+0x0"]
    coretrail("archive", "-i", data, "--vmlinux", vmlinux.path, "-o", tmp_path / "archive")
    (tmp_path / f"driver.ko.{suffix}").unlink()
    assert branches(coretrail, tmp_path / "archive") == {(MODULE + 4, SERVICE)}


def test_module_code_after_the_veneers_needs_kallsyms(coretrail, vmlinux, tmp_path):
    module = link(tmp_path / "driver.ko", """
        nop
        .section .plt, "ax"
            .byte 0
        .section .text.late, "ax"
            .balign 4
        function probe
            nop
            b probe
        """, "a64", 0, {}, module=True)
    probe = MODULE + 0x140
    data = record_kernel(tmp_path / "perf.data", vmlinux, probe, "atoms EE", module=module.path)
    assert "driver.ko" in coretrail("stat", "-i", data, status=1).stderr
    (tmp_path / "kallsyms").write_text(f"{KALLSYMS}{probe:x} t probe\t[driver]\n")
    assert branches(coretrail, data, "--kallsyms", tmp_path / "kallsyms") == {(probe + 4, probe)}


def test_bpf_program_is_named_by_its_record(coretrail, tmp_path):
    with recording(tmp_path / "perf.data") as writer:
        writer.record(17, struct.pack("<QIHH16s", MODULE, 0x40, 1, 0, b"bpf_prog_filter"), 0, THREAD)
        writer.sample(LATER, MODULE + 8)
    assert sampled_symbols(coretrail, tmp_path / "perf.data") == ["bpf_prog_filter+0x8"]


def test_simpleperf_places_a_module_after_its_veneers(coretrail, tmp_path):
    module = link(tmp_path / "driver.ko", "function probe\nnop\nb probe", "a64", 0, {}, module=True)
    path, start = str(module.path).encode(), MODULE + 0x100
    assert len(path) < 128
    plain = path + struct.pack("<xIQIQI6sQ", 1, 0x10, 1, 0, 8, b"probe", 0x110)
    protobuf = bytes([0x0a, len(path)]) + path + bytes.fromhex("1001 1810 3a03 089002")
    for feature, entry in ((128, plain), (132, protobuf)):
        with recording(tmp_path / "perf.data", {129: b"key\0value\0",
                                                feature: struct.pack("<I", len(entry)) + entry}) as writer:
            writer.build_id(str(module.path), module.build_id, KERNEL)
            writer.mmap(THREAD, str(module.path), MODULE, 0x1000, 0, KERNEL)
            writer.sample(LATER, start + 4)
        assert sampled_symbols(coretrail, tmp_path / "perf.data") == ["probe+0x4"]


def test_simpleperf_names_the_missing_module(coretrail, corpus):
    assert "rq_stats.ko" in coretrail("stat", "-i", corpus / "android/perf_kernel.data", status=1).stderr


def build_constant(value):
    return (f"movn x30, #{~value >> 32 & 0xffff}, lsl 32\nmovk x30, #{value >> 16 & 0xffff}, lsl 16\n"
            f"movk x30, #{value & 0xffff}")


ALIAS = 0xfffffbfffdbf6000


@pytest.mark.parametrize("pages, exit_code, label, alias", [
    (3, build_constant(ALIAS), "tramp_exit_native", ALIAS),
    (3, "movn x0, #1\nmovk x0, #7, lsl 16\n" + build_constant(ALIAS + 0x2408), "tramp_exit", ALIAS),
    (1, "", "tramp_exit", 0xffffffffff5f6000),
    (3, "", "tramp_exit", None),
], ids=["to its start", "to its exit", "one page", "unknown"])
def test_the_trampoline_of_kpti(coretrail, tmp_path, pages, exit_code, label, alias):
    vector = (pages - 1) * 0x1000 + 0x400
    kernel = link(tmp_path / "vmlinux", f"""_text:
        function ret_to_user
            {exit_code}
            .balign 4096
        __entry_tramp_text_start:
        function tramp_vectors
            .skip {vector}
            nop
            b tramp_vectors + {vector}
        function {label}
            .balign 4096
        __entry_tramp_text_end:
        """, "a64", LINKED, {})
    start = (alias or ALIAS) + vector
    data = record_kernel(tmp_path / "perf.data", kernel, start, "atoms EE")
    if alias:
        assert branches(coretrail, data, "--vmlinux", kernel.path, "--strict") == {(start + 4, start)}
        assert sampled_symbols(coretrail, data, "--vmlinux", kernel.path) == [f"tramp_vectors+{vector:#x}"]
    else:
        assert "no code" in coretrail("stat", "-i", data, "--vmlinux", kernel.path, status=1).stderr
