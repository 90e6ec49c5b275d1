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
    (f"{CLANG} -gdwarf-4", "workload.c"),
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


@pytest.mark.parametrize("compressor", ["", "xz", "zstd"])
def test_module_is_relocated(probe, tmp_path, compressor):
    module = compile_program(tmp_path, f"{GCC} -g -r -fno-reorder-functions").rename(tmp_path / "module.ko")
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
