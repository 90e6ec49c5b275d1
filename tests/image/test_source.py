"""Source lines and inline chains, against llvm-symbolizer."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from tracegen.elf import Elf

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
GCC, GXX = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"
CLANG = "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -fdebug-info-for-profiling"


def compile_program(folder, command, source="workload.c"):
    subprocess.run([*command.split(), "-O2", PROGRAMS / source, "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def objcopy(*arguments):
    subprocess.run(["aarch64-linux-gnu-objcopy", *arguments], check=True)


def text_addresses(program):
    sections = subprocess.check_output(["aarch64-linux-gnu-size", "-A", program], text=True).splitlines()
    size, start = next(map(int, line.split()[1:]) for line in sections if line.startswith(".text "))
    return range(start, start + size, 4)


def our_chains(probe, program, addresses):
    return [[(name, os.path.normpath(file), *map(int, numbers))
             for name, file, *numbers in (frame.split("\t") for frame in line.split(";")[:-1])]
            for line in probe("source", program, addresses)]


def llvm_chains(program, addresses):
    output = subprocess.run(["llvm-symbolizer-19", "--output-style=JSON", "--no-demangle", "-e", program],
                            input="".join(f"{address:#x}\n" for address in addresses),
                            capture_output=True, text=True, check=True).stdout
    return [[(frame["FunctionName"], os.path.normpath(frame["FileName"]), frame["Line"],
              frame["Discriminator"], frame["StartLine"]) for frame in json.loads(line)["Symbol"]]
            for line in output.splitlines()]


def without_outer_name(chain):
    """llvm-symbolizer takes that name from the symbol table."""
    return chain[:-1] + [frame[1:] for frame in chain[-1:]]


@pytest.mark.parametrize("command, source", [
    (f"{GCC} -gdwarf-4", "workload.c"),
    (f"{GCC} -gdwarf-5 -gz", "workload.c"),
    (f"{GCC} -g -flto", "workload.c"),
    (f"{GCC} -g -gsplit-dwarf", "workload.c"),
    (f"{GCC} -gdwarf-4 -gsplit-dwarf", "workload.c"),
    (f"{GXX} -g -gdwarf64 -gsplit-dwarf -fdebug-types-section", "inlined.cc"),
    (f"{CLANG} -gdwarf-2", "workload.c"),
    (f"{CLANG} -g -gz=zstd -mllvm -enable-fs-discriminator -mllvm -minimize-addr-in-v5=Form", "workload.c"),
    (f"{CLANG} -gdwarf-5 -gsplit-dwarf", "workload.c"),
    (f"{GXX} -g -ffunction-sections -Wl,--gc-sections", "inlined.cc"),
    (f"{CLANG} --driver-mode=g++ -gdwarf-5 -ffunction-sections -Wl,--gc-sections", "inlined.cc"),
])
def test_inline_chains_equal_llvm_symbolizer(probe, tmp_path, command, source):
    program = compile_program(tmp_path, command, source)
    addresses = text_addresses(program)
    pairs = [(without_outer_name(ours), without_outer_name(theirs))
             for ours, theirs in zip(our_chains(probe, program, addresses), llvm_chains(program, addresses))
             if ours or theirs[-1][4]]
    assert len(pairs) > len(addresses) / 2
    assert max(len(ours) for ours, _ in pairs) > 1
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


@pytest.mark.parametrize("command", [f"{GCC} -g", f"{GCC} -gdwarf-4", f"{CLANG} -g"])
@pytest.mark.parametrize("start", [0, 0x40])
def test_discarded_functions_get_no_code(probe, tmp_path, command, start):
    """Linkers leave their DWARF at address 0, where firmware has real code."""
    linking = f"-nostdlib -static -Wl,--gc-sections,-e,start,-N,-Ttext={start:#x},--build-id=none"
    program = compile_program(tmp_path, f"{command} -ffunction-sections {linking}", "bare.c")
    symbols, addresses = Elf(program).symbols(), text_addresses(program)
    chains = dict(zip(addresses, our_chains(probe, program, addresses)))
    assert symbols["first"] == start and chains[start] and chains[symbols["start"]]
    for address, chain in chains.items():
        name, lines = ("first", range(19, 23)) if address < symbols["start"] else ("start", range(24, 29))
        assert not chain or chain[-1][0] == name and chain[-1][2] in [0, *lines]


@pytest.mark.parametrize("form", [[], ["--dwarf-5"]])
def test_what_dwz_moves_out_is_read(probe, tmp_path, form):
    program = compile_program(tmp_path, f"{GCC} -g")
    addresses = text_addresses(program)
    expected = probe("source", program, addresses)
    shutil.copy(program, tmp_path / "twin")
    subprocess.run(["dwz", *form, "-m", "common", "program", "twin"], cwd=tmp_path, check=True)
    assert probe("source", program, addresses) == expected
    (tmp_path / "common").unlink()
    assert probe("source", program, addresses) != expected


@pytest.mark.parametrize("place, build_id", [("program.debug", "sha1"), (".debug/program.debug", "none")])
def test_debug_link(probe, tmp_path, place, build_id):
    program = compile_program(tmp_path, f"{GCC} -g -Wl,--build-id={build_id}")
    addresses = text_addresses(program)
    lines, symbols = probe("source", program, addresses), probe("symbol", program, addresses)
    debug = tmp_path / place
    debug.parent.mkdir(exist_ok=True)
    objcopy("--only-keep-debug", program, debug)
    objcopy("--strip-all", f"--add-gnu-debuglink={debug}", program)
    assert any(lines) and probe("source", program, addresses) == lines
    assert probe("symbol", program, addresses) == symbols

    (tmp_path / "other").mkdir()
    shutil.copy(compile_program(tmp_path / "other", f"{GCC} -g -fno-inline -Wl,--build-id={build_id}"), debug)
    assert not any(probe("source", program, addresses))


@pytest.mark.parametrize("compiler, compressor", [(GCC, ""), (f"{GCC} -gz", "xz"), (GCC, "zstd")])
def test_module_is_relocated(probe, tmp_path, compiler, compressor):
    module = compile_program(tmp_path, f"{compiler} -g -r -fno-reorder-functions")
    module = module.rename(tmp_path / "module.ko")
    addresses = range(0, len(text_addresses(module)) * 4, 4)
    expected = llvm_chains(module, addresses)
    main = Elf(module).symbols()["main"]
    if compressor:
        subprocess.run([compressor, "-q", module], check=True)
        module, = tmp_path.glob("module.ko.*")
    chains = our_chains(probe, module, addresses)
    assert chains[main // 4][-1][0] == "main"
    assert all(without_outer_name(ours) == without_outer_name(theirs)
               for ours, theirs in zip(chains, expected) if ours)


@pytest.mark.parametrize("compiler", ["riscv64-linux-gnu-gcc", "clang-19 --target=riscv64-linux-gnu",
                                      "clang-19 --target=armv7a-linux-gnueabihf"])
def test_modules_of_other_machines_are_relocated(probe, tmp_path, compiler):
    module = compile_program(tmp_path, f"{compiler} -g -c", "bare.c").rename(tmp_path / "module.ko")
    linked = tmp_path / "linked"
    subprocess.run(["ld.lld-19", "--no-relax", "-Ttext=0x100000", "-e", "start", "-o", linked, module],
                   check=True)
    addresses = text_addresses(linked)
    offsets = [address - addresses[0] for address in addresses]
    assert ([*map(without_outer_name, our_chains(probe, module, offsets))] ==
            [*map(without_outer_name, llvm_chains(linked, addresses))])


def test_sections_compressed_in_the_old_way(probe, tmp_path):
    program = compile_program(tmp_path, f"{GCC} -g")
    addresses = text_addresses(program)
    expected = probe("source", program, addresses)
    objcopy("--compress-debug-sections=zlib-gnu", program)
    assert b".zdebug_info" in program.read_bytes() and probe("source", program, addresses) == expected
