"""Times coretrail beside perf and libopencsd, and prints each ratio with its floor. See docs/testing.md."""
import argparse
import functools
import json
import os
import platform
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Mapping

from ctr_cost import cost_table
from inputs import RECIPES, ROOT, Inputs
from measure import OUTPUT, Failure, Stopwatch, Table, duration
from tracegen import oracle
from tracegen.capture import Capture

PROGRAM_KINDS = ["c++", "compiler", "python", "interpreter", "loop", "processes", "scattered",
                 "system-wide", "emulated/thread-ete", "emulated/thread-etmv4", "emulated/system-wide"]
PER_THREAD = ["c++", "compiler", "python", "interpreter", "loop",
              "emulated/thread-ete", "emulated/thread-etmv4"]
SYSTEM_WIDE = ["processes", "scattered", "system-wide", "emulated/system-wide"]
ENCODINGS = ["t32", "multi-source", "speculative", "cycle-counted", "return-stack"]
INJECT = "inject --itrace=i1000il64 --strip"
REPORT = "report --stdio --itrace=i1000i"
HISTORY = "script --itrace=i10000il64 -F ip,brstack"


@dataclass(frozen=True)
class Race:
    ours: str
    floors: Mapping[str, float]  # by input
    perfs: str = ""  # perf's command, when it is not the same


def _floor(ratio: float, names: list[str]) -> dict[str, float]:
    return dict.fromkeys(names, ratio)


_JUNO = {"hardware/juno-cc1": 0.0}  # real trace, too short to be held to a floor
_PICTURED = ["c++", "compiler", "interpreter", "system-wide", "emulated/thread-ete"]
PROFILE, EXACT_REPORT, SVG, BRANCHES = (
    "profile --format=bolt", "report --stdio", "export --format=svg", "script --itrace=b")
_DEFAULTS = ["default", "default-untuned"]
RACES = {
    "production": [Race(PROFILE, _floor(80, [*_DEFAULTS, "default-4"]) | {"fleet": 60, "wide": 120}, INJECT),
                   Race(INJECT, _floor(35, _DEFAULTS) | {"default-4": 30, "fleet": 30, "wide": 50}),
                   Race(EXACT_REPORT, _floor(60, _DEFAULTS) | {"fleet": 50}, INJECT),
                   Race(SVG, _floor(25, [*_DEFAULTS, "default-4"]) | {"fleet": 20, "wide": 30}, INJECT),
                   Race("export --format=perfetto", _floor(20, ["default"]), INJECT),
                   Race(BRANCHES, _floor(50, _DEFAULTS) | {"fleet": 40})],
    "questions": [Race("calls", {"default": 30}, INJECT), Race("last", {"default": 100}, INJECT),
                  Race("diff", {"default": 25}, INJECT)],
    "inject": [Race(INJECT, _floor(30, PER_THREAD) | _floor(25, SYSTEM_WIDE) | _JUNO),
               Race("inject --itrace=i100000il64 --strip", _floor(50, PROGRAM_KINDS) | _JUNO)],
    "script": [Race("script --itrace=b", _floor(30, PER_THREAD) | _floor(20, SYSTEM_WIDE) |
                    _floor(5, ["small", "emulated/small"]) | _JUNO)],
    "ptm": [Race("script --itrace=i1000i -F ip", {"hardware/tc2-ptm": 1})],
    "history": [Race("script --itrace=L64 -F ip,brstack", _floor(20, ["sampled", "emulated/paused"]),
                     HISTORY),
                Race("script --itrace=G16L64 -F ip,brstack", _floor(20, ["sampled", "emulated/paused"]),
                     HISTORY),
                Race("script --itrace=g16i10000i -F ip", _floor(20, ["sampled", "emulated/thread-ete"]),
                     HISTORY),
                # perf's own --insn-trace never ends on CoreSight trace.
                Race("script --insn-trace", _floor(20, ["small", "emulated/small"]),
                     "script --itrace=i1i -F +insn,-event,-period --ns")],
    "profile": [Race("profile --format=bolt", _floor(75, PER_THREAD) | _JUNO, INJECT)],
    "report": [Race(REPORT, _floor(40, _PICTURED)),
               Race("report --stdio", _floor(20, _PICTURED), REPORT),
               Race("export --format=folded", _floor(20, _PICTURED), REPORT),
               Race("export --format=lcov", _floor(20, ["c++", "interpreter", "system-wide"]), REPORT)],
}


class Benchmark:
    """Each job prints one table and returns it."""

    def __init__(self, arguments: argparse.Namespace, watch: Stopwatch) -> None:
        self.build, self.perf, self.chosen = arguments.build, arguments.perf, arguments.input
        self.watch = watch
        self.inputs = Inputs(arguments.build, arguments.folder, arguments.corpus)
        self.coretrail = self.build / "coretrail"
        self._totals = functools.cache(self._checked_totals)
        self.perf_seconds = functools.cache(
            lambda capture, job: watch.seconds([self.perf, *self._arguments(capture, job)]))

    def _arguments(self, capture: Capture, job: str) -> list[str]:
        name, *options = job.split()
        if name == "diff":
            return ["--buildid-dir", str(capture.cache), name, str(capture.data), str(capture.data)]
        return capture.command(name, *options, *(["-o", OUTPUT] * (name in ("inject", "profile", "export"))))

    def _ours(self, capture: Capture, job: str) -> list[object]:
        return [self.coretrail, *self._arguments(capture, job)]

    def _each(self, *names: str) -> Iterator[tuple[str, Capture]]:
        for name in names:
            capture = self.inputs.get(name) if not self.chosen or name in self.chosen else None
            if capture:
                yield name, capture

    def _checked_totals(self, capture: Capture) -> dict[str, int]:
        """A fast wrong answer would mean nothing, so the count is checked against the emulator's."""
        totals: dict[str, int] = json.loads(self.watch.execute(self._ours(capture, "stat --json"),
                                                               keep_output=True))
        if totals["instructions"] != sum(capture.instructions().values()):
            raise Failure(f"coretrail miscounts {capture.data}")
        return totals

    def race(self, name: str) -> Table:
        table = Table(f"{name}, against perf", "Job", "Input", "coretrail", "perf", "Ratio", "Floor")
        for race in RACES[name]:
            for input_name, capture in self._each(*race.floors):
                if name == "production":
                    self._totals(capture)
                ours = self.watch.seconds(self._ours(capture, race.ours))
                theirs, floor = self.perf_seconds(capture, race.perfs or race.ours), race.floors[input_name]
                table.row(f"`{race.ours}`" + (f" against `{race.perfs}`" if race.perfs else ""), input_name,
                          duration(ours), duration(theirs), f"{theirs / ours:.1f}x",
                          goal=f"{floor}x" if floor else "", met=theirs / ours >= floor)
        if name == "questions":
            table.missed += self._replay().missed
        return table

    def _replay(self) -> Table:
        """gdb times its own commands, so that its start is left out."""
        table = Table("gdb's `reverse-continue` over all of a replay, against `stat`", "Input",
                      "Instructions",
                      "`stat`", "Decoding, once", "`reverse-continue`", "Ratio", "Ceiling")
        for name, capture in self._each("default"):
            stat = self.watch.seconds(self._ours(capture, "stat"))
            connect = "target remote | " + shlex.join(map(str, self._ours(capture, "replay")))
            script = ["set remotetimeout 600", "python import time", connect, "break *main",
                      "disable", "continue", "enable", "python start = time.perf_counter()",
                      "reverse-continue",
                      "python print('seconds', time.perf_counter() - start)"]
            gdb = ["gdb-multiarch", "-nx", "-batch", *(f"-ex={line}" for line in script)]
            outputs = [self.watch.execute(gdb, keep_output=True) for _ in range(self.watch.runs)]
            if not all("Breakpoint 1," in output for output in outputs):
                raise Failure("gdb did not get back to its breakpoint")
            back = min(float(output.split("seconds ")[1].split()[0]) for output in outputs)
            decoding = self.watch.seconds(self._ours(capture, "replay"))
            table.row(name, f"{self._totals(capture)['instructions'] / 1e6:.0f} M", duration(stat),
                      duration(decoding), duration(back), f"{back / stat:.2f}x", goal="1x", met=back <= stat)
        return table

    def stat(self) -> Table:
        table = Table("`stat -j1`, against libopencsd counting in memory", "Input", "Trace", "Instructions",
                      "coretrail", "Instructions/s", "libopencsd", "Ratio", "Floor")
        # The oracle cannot tell apart processes that have different code at one address.
        floors = _floor(40, [*PER_THREAD, "processes", "scattered"]) | _floor(20, ENCODINGS)
        for name, capture in self._each(*floors):
            totals, ours = self._totals(capture), self.watch.seconds(self._ours(capture, "stat -j1"))
            theirs = self.watch.seconds(oracle.command(self.build, "count", capture),
                                        oracle.plan(capture).encode())
            table.row(name, f"{totals['trace_bytes'] / 1e6:.1f} MB", f"{totals['instructions'] / 1e6:.0f} M",
                      duration(ours), f"{totals['instructions'] / ours / 1e6:,.0f} M", duration(theirs),
                      f"{theirs / ours:.1f}x", goal=f"{floors[name]}x", met=theirs / ours >= floors[name])
        return table

    def etm3(self) -> Table:
        table = Table("`stat -j1` on ETMv3 and PTM", "Input", "Trace", "coretrail", "Against", "Ratio",
                      "Floor")

        def speed(capture: Capture) -> tuple[float, float]:
            seconds = self.watch.seconds(self._ours(capture, "stat -j1"))
            return seconds, self._totals(capture)["trace_bytes"] / seconds
        for name, capture in self._each("etmv3", "ptm"):
            ete = self.inputs.get("t32 12 MB")
            assert ete
            ours, rate = speed(capture)
            theirs = self.watch.seconds(oracle.command(self.build, "count", capture),
                                        oracle.plan(capture).encode())
            for peer, ratio, floor in [("libopencsd", theirs / ours, 30),
                                       ("ETE's bytes a second", rate / speed(ete)[1], 0.3)]:
                table.row(name, f"{rate * ours / 1e6:.1f} MB", duration(ours), peer, f"{ratio:.2f}x",
                          goal=f"{floor}x", met=ratio >= floor)
        return table

    def riscv(self) -> Table:
        table = Table("`stat -j1` on RISC-V trace, against ETE of the same program", "Input", "Encoder",
                      "Trace", "coretrail", "Bytes/s", "ETE's", "Ratio", "Floor")
        for name, capture in self._each("interpreter"):
            ete = self._totals(capture)["trace_bytes"] / self.watch.seconds(self._ours(capture, "stat -j1"))
            for encoder in ("ntrace-history", "ntrace-branches", "ntrace-returns", "etrace"):
                buffer = self.inputs.riscv_buffer(name, encoder)
                command = [self.coretrail, *buffer.command("stat", "-j1", "--json")]
                totals = json.loads(self.watch.execute(command, keep_output=True))
                if totals["instructions"] != buffer.instructions:
                    raise Failure(f"coretrail miscounts {buffer.path}")
                size, ours = totals["trace_bytes"], self.watch.seconds(command)
                table.row(name, encoder, f"{size / 1e6:.1f} MB", duration(ours), f"{size / ours / 1e6:.0f} M",
                          f"{ete / 1e6:.0f} M", f"{size / ours / ete:.2f}x", goal="0.6x",
                          met=size / ours >= 0.6 * ete)
        return table

    def scaling(self) -> Table:
        table = Table("Threads", "Job", "Input", "Threads", "Time", "Against one thread", "Floor")
        cores = len(os.sched_getaffinity(0))
        production = _floor(1.6, [PROFILE, BRANCHES, SVG])
        floors = {"default": production, "fleet": production,
                  "120 MB": {"stat": 1.7, "inject --itrace=i100000il64 --strip": 0, PROFILE: 0}}
        for name, capture in self._each(*floors):
            self._totals(capture)
            for job, floor_for_two in floors[name].items():
                one = self.watch.seconds(self._ours(capture, f"{job} --jobs=1"))
                for threads in sorted({2, max(cores, 2)}):
                    many = self.watch.seconds(self._ours(capture, f"{job} --jobs={threads}"))
                    floor = floor_for_two if threads == 2 else 0
                    table.row(f"`{job}`", name, threads, duration(many), f"{one / many:.2f}x",
                              goal=f"{floor}x" if floor else "", met=one / many >= floor)
        return table

    def serial(self) -> Table:
        """The calling thread may do a worker's tasks too, so each share is an upper bound."""
        table = Table("The calling thread's share of CPU time", "Job", "Input", "2 threads", "64 threads",
                      "Most that 64 cores can gain", "Ceiling")
        ceilings = {PROFILE: 0.05, EXACT_REPORT: 0.05, INJECT: 0, SVG: 0, BRANCHES: 0}
        for name, capture in self._each("default 500 MB"):
            for job, ceiling in ceilings.items():
                shares = [self.watch.serial_share(self._ours(capture, f"{job} --jobs={threads}"))
                          for threads in (2, 64)]
                share = min(shares)
                table.row(f"`{job}`", name, *(f"{each:.1%}" for each in shares),
                          f"{1 / (share + (1 - share) / 64):.0f}x", goal=f"{ceiling:.0%}" if ceiling else "",
                          met=not ceiling or share < ceiling)
        return table

    def memory(self) -> Table:
        table = Table("Peak resident memory", "Job", "Input", "Threads", "Peak", "Ceiling")
        everywhere = ["stat", "inject --itrace=i100000il64 --strip", PROFILE]
        # Threads, the ceiling in MB, and the jobs.
        plans = {"120 MB": (2, 100, [*everywhere, INJECT, BRANCHES, EXACT_REPORT, "export --format=folded"]),
                 "1.2 GB": (2, 100, everywhere),
                 "wide": (64, 256, [PROFILE]),
                 **dict.fromkeys(["20,000 threads", "10,000 processes", "1,000,000 windows"],
                                 (2, 150, [PROFILE, EXACT_REPORT]))}
        for name, capture in self._each(*plans):
            threads, ceiling, jobs = plans[name]
            for job in jobs:
                peak = self.watch.megabytes(self._ours(capture, f"{job} --jobs={threads}"))
                table.row(f"`{job}`", name, threads, f"{peak:.0f} MB", goal=f"{ceiling} MB",
                          met=peak <= ceiling)
        return table

    def _growth_row(self, table: Table, job: str, names: str, small: list[object],
                    large: list[object], ceiling: int) -> None:
        before, after = self.watch.seconds(small), self.watch.seconds(large)
        table.row(f"`{job}`", names, f"{duration(before)}, {duration(after)}",
                  f"{self.watch.megabytes(small):.0f} MB, {self.watch.megabytes(large):.0f} MB",
                  f"{after / before:.1f}x", goal=f"{ceiling}x", met=after / before <= ceiling)

    def growth(self) -> Table:
        table = Table("Ten times the input", "Job", "Inputs", "Times", "Peak memory", "Growth in time",
                      "Ceiling")
        processes, windows = ("1,000 processes", "10,000 processes"), ("100,000 windows", "1,000,000 windows")
        for job, names, ceiling in [
                ("stat", ("120 MB", "1.2 GB"), 15),
                ("script --itrace=L64 -F ip,brstack", ("30,000 samples", "300,000 samples"), 15),
                ("stat", processes, 15), ("script --itrace=i1000i", processes, 15),
                (EXACT_REPORT, processes, 10), (EXACT_REPORT, ("2,000 threads", "20,000 threads"), 10),
                (PROFILE, windows, 10), (EXACT_REPORT, windows, 10)]:
            commands = [self._ours(capture, job) for _, capture in self._each(*names)]
            if len(commands) == 2:
                self._growth_row(table, job, " and ".join(names), commands[0], commands[1], ceiling)
        for name, capture in self._each("interpreter"):
            self.watch.execute([self.coretrail, *capture.command("profile", "--format=counts", "-o", "part")])
            few, many = ([self.coretrail, "merge", "-o", OUTPUT, *["part"] * count] for count in (100, 1000))
            self._growth_row(table, "merge", f"100 and 1,000 results of {name}", few, many, 15)
        return table

    def llvm(self) -> Table:
        table = Table("`profile --format=llvm` from the trace, against llvm-profgen from counted ranges",
                      "Input",
                      "coretrail", "llvm-profgen", "Ratio", "Floor")
        floors = {"c++": 1, "huge": 20}
        for name, capture in self._each(*floors):
            binary = self.inputs.binary(RECIPES[name].programs[0])
            ranges = capture.command("profile", "--format=llvm-ranges", "--binary", binary.name)
            self.watch.execute([self.coretrail, *ranges, "-o", "ranges"])
            ours = self.watch.seconds(self._ours(capture, f"profile --format=llvm --binary {binary.name}"))
            theirs = self.watch.seconds(["llvm-profgen-19", "--unsymbolized-profile=ranges", "--format=text",
                                         "--use-offset=0", f"--binary={binary}", f"--output={OUTPUT}"])
            table.row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x",
                      goal=f"{floors[name]}x", met=theirs / ours >= floors[name])
        return table

    def contexts(self) -> Table:
        table = Table("`profile --format=llvm-binary` with and without `--contexts`", "Input", "Flat",
                      "Contexts", "Ratio", "Ceiling")
        job = "profile --format=llvm-binary --binary huge"
        for name, capture in self._each("huge"):
            flat, deep = (self.watch.seconds(self._ours(capture, job + more)) for more in ("", " --contexts"))
            table.row(name, duration(flat), duration(deep), f"{deep / flat:.1f}x", goal="3x",
                      met=deep <= 3 * flat)
        return table

    def python(self) -> Table:
        table = Table("Counting ranges from Python, against C", "Input", "C", "Python", "Ratio", "Ceiling")
        prefix, program = self.watch.scratch / "prefix", self.watch.scratch / "ranges"
        self.watch.execute(["cmake", "--install", self.build, "--prefix", prefix])
        library = next(prefix.glob("**/libcoretrail.so"))
        self.watch.execute(["cc", "-O2", f"-I{prefix}/include", ROOT / "examples/library/ranges.c", library,
                            f"-Wl,-rpath,{library.parent}", "-o", program])
        script = ["env", f"PYTHONPATH={next(prefix.glob('lib/python3*/*-packages'))}", sys.executable,
                  str(ROOT / "examples/library/ranges.py")]
        for name, capture in self._each("default", "120 MB"):
            commands = [[*words, capture.data, capture.cache] for words in ([str(program)], script)]
            ending = f" {sum(capture.instructions().values())} instructions\n"
            if not all(self.watch.execute(each, keep_output=True).endswith(ending) for each in commands):
                raise Failure(f"a cursor miscounts {capture.data}")
            in_c, in_python = map(self.watch.seconds, commands)
            table.row(name, duration(in_c), duration(in_python), f"{in_python / in_c:.1f}x", goal="2x",
                      met=in_python <= 2 * in_c)
        return table

    def ctr(self) -> Table:
        return cost_table(self.build)

    def describe(self) -> None:
        models = [line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines()
                  if line.startswith("model name")]
        model = models[0] if models else platform.machine()
        print(f"# Benchmark\n\n- {len(os.sched_getaffinity(0))} cores of {model}")
        for program in (self.coretrail, self.perf, self.build / "tools" / "opencsd_oracle"):
            print("-", self.watch.execute([program, "--version"], keep_output=True).strip())
        print(f"- The best wall time of up to {self.watch.runs} whole runs; text goes to /dev/null")


OTHER_JOBS = ["stat", "riscv", "etm3", "llvm", "contexts", "python", "scaling", "serial", "memory",
              "growth", "ctr"]


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=[*RACES, *OTHER_JOBS],
                        help="may repeat; default: all")
    parser.add_argument("--input", action="append", metavar="NAME",
                        help=f"may repeat: {'; '.join(RECIPES)}; or a reference capture, as emulated/small")
    parser.add_argument("--perf", default="perf", type=lambda text: path(text) if "/" in text else text)
    parser.add_argument("--build", type=path, default="build", help="the build folder")
    parser.add_argument("--folder", type=path,
                        help="where inputs are kept; default: bench-inputs in the build folder")
    parser.add_argument("--corpus", type=path,
                        default=os.environ.get("CORETRAIL_CORPUS", str(ROOT.parent / "shared" / "corpus")))
    parser.add_argument("--runs", type=int, default=10, help="the most runs of one command")
    parser.add_argument("--generate", action="store_true", help="only generate the inputs")
    arguments = parser.parse_args()
    arguments.folder = arguments.folder or arguments.build / "bench-inputs"
    for name in arguments.input or []:
        if name not in RECIPES and not ("/" in name and (arguments.corpus / name).is_dir()):
            parser.error(f"there is no input named {name}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        benchmark = Benchmark(arguments, Stopwatch(Path(scratch), arguments.runs))
        if arguments.generate:
            for name in arguments.input or RECIPES:
                benchmark.inputs.get(name)
            return 0
        benchmark.describe()
        missed = failed = 0
        for name in arguments.job or [*RACES, *OTHER_JOBS]:
            job: Callable[[], Table] = functools.partial(benchmark.race, name) if name in RACES else getattr(
                benchmark, name)
            try:
                missed += job().missed
            except Failure as failure:
                failed += 1
                print(f"\n**{name} failed:** {failure}")
    print(f"\nFloors and ceilings missed: {missed}. Jobs that failed: {failed}.")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
