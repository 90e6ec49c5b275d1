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

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    build = parser.parse_args().build.resolve()
    sys.path.insert(0, str(ROOT / "tests"))
    cost, emulator = import_module("riscv.cost"), import_module("riscv.emulator")
    emulator.make(build, "ctr-qemu", "ctr-scenario")

    print("| Back end | Records | Budget | Driver | With cycle counts | With firmware | And output |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    within_budget = True
    with tempfile.TemporaryDirectory() as folder:
        qemu = os.environ.get("CTR_QEMU", build / "qemu/qemu")
        record = functools.partial(emulator.run, qemu, build / "ctr/scenario.elf", Path(folder))
        for backend in "sbi", "delegated":
            for depth in 16, 64, 256:
                measure = functools.partial(cost.measure, record, depth, backend)
                plain, with_cycles = measure(), measure(cycle_counts=True)
                cells = [depth, cost.budget(depth), plain.driver, with_cycles.driver, plain.total,
                         measure(output=True).total]
                print(f"| `ct_pmu_{backend}` |", " | ".join(f"{cell:,}" for cell in cells), "|")
                within_budget &= max(plain.driver, with_cycles.driver) <= cost.budget(depth)
    return 0 if within_budget else 1


if __name__ == "__main__":
    sys.exit(main())
