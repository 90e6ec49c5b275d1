#!/usr/bin/env python3
"""Prints the cost of the RISC-V overflow handler, in instructions under QEMU's -icount, as a Markdown table.

It exits with 1 if the driver's own instructions before output pass 25 a record plus 300. The counts are
repeatable, but they are not times: nothing here has run on silicon.
"""
import argparse
import functools
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from measure import Table

ROOT = Path(__file__).resolve().parent.parent


def cost_table(build: Path) -> Table:
    sys.path.insert(0, str(ROOT / "tests"))
    cost, emulator = import_module("riscv.cost"), import_module("riscv.emulator")
    emulator.make(build, "ctr-qemu", "ctr-scenario")
    table = Table("The RISC-V overflow handler, in instructions", "Back end", "Records", "Driver",
                  "With cycle counts", "With firmware", "And output", "Driver's ceiling")
    with tempfile.TemporaryDirectory() as folder:
        qemu = os.environ.get("CTR_QEMU", build / "qemu/qemu")
        record = functools.partial(emulator.run, qemu, build / "ctr/scenario.elf", Path(folder))
        for backend in "sbi", "delegated":
            for depth in 16, 64, 256:
                measure = functools.partial(cost.measure, record, depth, backend)
                plain, with_cycles = measure(), measure(cycle_counts=True)
                cells = [depth, plain.driver, with_cycles.driver, plain.total, measure(output=True).total]
                table.row(f"`ct_pmu_{backend}`", *(f"{cell:,}" for cell in cells),
                          goal=f"{cost.budget(depth):,}",
                          met=max(plain.driver, with_cycles.driver) <= cost.budget(depth))
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    sys.exit(cost_table(parser.parse_args().build.resolve()).missed > 0)
