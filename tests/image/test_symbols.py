import random
import subprocess
from pathlib import Path

import pytest
from recording import LATER, THREAD, recording, sampled_symbols
from tracegen.code import link
from tracegen.elf import Elf

BIAS = 0x10000000


def sample_everywhere(path, binary, count=4000):
    with recording(path) as writer:
        for segment in Elf(binary).code():
            pages = segment.pages()
            writer.mmap(THREAD, str(binary), pages.address + BIAS, pages.size, pages.offset)
            for offset in range(0, segment.size, max(4, segment.size // count // 4 * 4)):
                writer.sample(LATER, segment.address + BIAS + offset)
    return path


@pytest.mark.parametrize("flags", [(), ("-static",), ("-shared", "-fPIC", "-s")])
@pytest.mark.parametrize("options", [(), ("--no-demangle",)])
def test_names_equal_perf(coretrail, perf, cross_compile, tmp_path, flags, options):
    data = sample_everywhere(tmp_path / "perf.data", cross_compile("tests/programs/inlined.cc", *flags))
    names = sampled_symbols(coretrail, data, *options)
    assert "-static" in flags or any("@plt" in name for name in names)
    assert names == sampled_symbols(perf, data, *options)


def test_names_of_the_reference_binaries_equal_perf(coretrail, perf, corpus, tmp_path):
    binaries = list(corpus.glob("emulated/debug/.build-id/*/*/elf"))
    assert binaries
    for binary in binaries:
        data = sample_everywhere(tmp_path / "perf.data", binary, 1000)
        assert sampled_symbols(coretrail, data) == sampled_symbols(perf, data)


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-Wl,-z,force-bti"), ("-Wl,-z,pac-plt",)])
def test_plt_entries_equal_objdump(probe, cross_compile, flags):
    program = cross_compile("tests/programs/inlined.cc", *flags)
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-dj.plt", program], text=True)
    entries = {int(line.split()[0], 16): line.split()[1][1:-2] for line in listing.splitlines()
               if line.endswith("@plt>:") and "<_Z" not in line}
    assert len(entries) > 3
    assert probe("symbol", program, entries) == [f"{name}+0x0" for name in entries.values()]


def test_aliases_labels_and_gaps(probe, tmp_path):
    program = link(tmp_path / "program", """
        .macro alias name, binding, size
            \\binding \\name
            .type \\name, %function
            .size \\name, \\size
        \\name:
        .endm
        alias weak_but_long_name, .weak, 4
        alias __strong, .global, 4
        alias strong, .global, 4
        alias local_but_long_name, .local, 4
            nops 2
        alias outer, .global, 12
            nop
        alias inner, .local, 4
            nops 2
        label:
            nops 2
        """, "a64", 0x400000, {})
    assert probe("symbol", program.path, range(0x400000, 0x40001c, 4)) == [
        "strong+0x0", "[unknown]", "outer+0x0", "inner+0x0", "outer+0x8", "label+0x0", "label+0x4"]


def doubling_name(steps):
    """Each step is a template with two copies of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:steps])


@pytest.mark.parametrize("raw, printed", [
    ("_ZN4shop4Item5priceEi", "shop::Item::price(int)"),
    ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
    ("_RNvCs1234_7mycrate3run", "mycrate::run"),
    ("_RNvCs1234_7mycrate3run.cold", "mycrate::run.cold"),
    ("_ZN4core4a..b17h0123456789abcdefE.llvm.123", "core::a::b"),
    ("f", "f"),
    (doubling_name(1), "f(A<int, int>, A<A<int, int>, A<int, int> >)"),
    (doubling_name(35), doubling_name(35)),
    ('"red\x1b[31m"', "red?[31m"),
])
def test_printed_names(probe, tmp_path, raw, printed):
    program = link(tmp_path / "program", f"{raw}: nop", "a64", 0x400000, {})
    assert probe("symbol", program.path, [0x400000]) == [f"{printed}+0x0"]


def test_symbols_packed_inside_a_stripped_file(probe, tmp_path):
    program = link(tmp_path / "program", "function hidden\nnop", "a64", 0x400000, {}).path
    subprocess.run("aarch64-linux-gnu-objcopy --only-keep-debug program mini && xz mini && "
                   "aarch64-linux-gnu-objcopy --strip-all --add-section .gnu_debugdata=mini.xz program",
                   shell=True, cwd=tmp_path, check=True)
    assert probe("symbol", program, [0x400000]) == ["hidden+0x0"]


def test_symbol_map_of_generated_code(coretrail, tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp/perf-100.map").write_text("7f0020 10 JS:*second a.js\n7f0000 20 first\nrubbish\n")
    with recording(tmp_path / "perf.data") as writer:
        writer.mmap(THREAD, "//anon", 0x7f0000, 0x1000, 0)
        for address in (0x7f0004, 0x7f0020, 0x7f0030):
            writer.sample(LATER, address)
    assert sampled_symbols(coretrail, tmp_path / "perf.data", "--symfs", tmp_path) == [
        "first+0x4", "JS:*second a.js+0x0", "[unknown]"]


def test_crowded_and_scattered_symbols_are_all_found(probe, tmp_path):
    """Clusters within clusters, listed in no order."""
    generator = random.Random(1)
    offsets = {4 * (generator.randrange(4) * 50000 + generator.randrange(3) * 3000 + generator.randrange(200))
               for _ in range(1500)}
    listed = generator.sample(sorted(offsets), len(offsets))
    text = "".join(f".type f{at}, %function\n.set f{at}, base + {at}\n.size f{at}, 4\n" for at in listed)
    program = link(tmp_path / "program", f".set base, . + 4\n.skip 700000\n{text}", "a64", 0x400000 - 4, {})
    asked = sorted({at + step for at in offsets for step in (0, 3, 4)})
    assert probe("symbol", program.path, [0x400000 + at for at in asked]) == [
        f"f{at & ~3}+{at & 3:#x}" if at & ~3 in offsets else "[unknown]" for at in asked]


def test_every_symbol_is_found_by_its_printed_name(probe, cross_compile):
    library = subprocess.check_output(["aarch64-linux-gnu-g++", "-print-file-name=libstdc++.so"], text=True)
    for path in (Path(library.strip()), cross_compile("tests/programs/inlined.cc")):
        code = Elf(path).code()[0]
        addresses = range(code.address, code.address + code.size, max(16, code.size // 6400 * 16))
        symbols = probe("symbol", path, addresses)
        assert any("@plt" in symbol for symbol in symbols) and any("::" in symbol for symbol in symbols)
        assert probe("named", path, addresses) == symbols
