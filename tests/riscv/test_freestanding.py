"""The driver links into firmware that has nothing but memcpy and memset."""
import shutil
import subprocess

import pytest

from .emulator import ROOT

GCC = ["riscv64-linux-gnu-gcc", "-misa-spec=2.2"]
CLANG = ["clang-19", "--target=riscv64-unknown-elf", "-fuse-ld=lld"]
RV64, RV32 = ["-march=rv64imac", "-mabi=lp64"], ["-march=rv32imac", "-mabi=ilp32"]


@pytest.mark.parametrize("command", [GCC + RV64 + ["-O0"], GCC + RV32 + ["-O2"], CLANG + RV64 + ["-Os"]],
                         ids=["gcc-O0", "gcc-rv32", "clang-Os"])
def test_driver_needs_no_library_and_has_no_global_state(command, tmp_path):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    driver = tmp_path / "driver.o"
    subprocess.run([*command, "-std=c17", "-ffreestanding", "-fno-pie", "-nostdlib", "-r", "-Wall", "-Wextra",
                    "-Wconversion", "-Werror", "-Iriscv", "-Isrc", "-o", driver, *ROOT.glob("riscv/pmu/*.c"),
                    "src/capture/perf_layout.c"], cwd=ROOT, check=True)
    listing = subprocess.check_output(["riscv64-linux-gnu-nm", "-P", driver], text=True)
    kinds = dict(line.split()[:2] for line in listing.splitlines())
    assert kinds["ct_pmu_overflow"] == "T"
    assert {name for name, kind in kinds.items() if kind not in "TtRrNnAa"} <= {"memcpy", "memset"}
