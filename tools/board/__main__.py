"""The command line: PYTHONPATH=tools python3 -m board --help"""
import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import parts
from .machine import Board, Failure
from .recordings import NEWEST, RECORDINGS, Generation, Recording


def plan_boots(recordings: list[Recording], most: int) -> list[list[Recording]]:
    """Each generation gets its share of the host's cores."""
    generations: dict[Generation, list[Recording]] = {}
    for recording in recordings:
        generations.setdefault(recording.generation, []).append(recording)
    counts = [(group, min(most, -(-len(group) // 3))) for group in generations.values()]
    return [group[first::count] for group, count in counts for first in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="board", description="Records with Linux and perf, under QEMU.")
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default="build", help="its folder")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="the cores to use")
    parser.add_argument("--quick", action="store_true", help="only the recordings that CI makes")
    parser.add_argument("--vmlinux", action="store_true", help="also fetch vmlinux, in a package of 1.2 GB")
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(each.folder for each in RECORDINGS))
    arguments = parser.parse_args()
    for name in set(arguments.names) - {each.folder for each in RECORDINGS}:
        parser.error(f"there is no recording named {name}")
    chosen = [each for each in RECORDINGS if (not arguments.names or each.folder in arguments.names) and
              (each.quick or not arguments.quick)]

    folder = arguments.build / "board" / "parts"
    # A board waits for its timers for much of the time.
    with ThreadPoolExecutor(arguments.jobs + 1) as pool:
        qemu = pool.submit(parts.qemu, folder)
        programs = pool.submit(parts.build_programs, folder / "programs")
        list(pool.map(lambda suite: parts.system(folder, suite), {each.generation.suite for each in chosen}))
        qemu.result()
        programs.result()
        if arguments.vmlinux:
            (folder / "vmlinux").unlink(missing_ok=True)
            (folder / "vmlinux").symlink_to(parts.vmlinux(folder, NEWEST.suite))
        try:
            list(pool.map(lambda boot: Board(arguments.build, boot[0].generation).record(boot),
                          plan_boots(chosen, arguments.jobs)))
        except Failure as failure:
            sys.exit(f"board: the guest did not finish. Its console:\n{failure}")
    print(f"{len(chosen)} recordings are in {folder.parent}")


main()
