"""Rebuilds three real programs with each kind of profile, and counts what they run on another input."""
import argparse
import functools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from tracegen.capture import Capture
from tracegen.emulate import SHAPES, SYSROOT, run_program, write_capture

ROOT = Path(__file__).resolve().parent.parent
JOBS = ROOT / "bench" / "programs"
LINES = ("-g", "-fdebug-info-for-profiling")
PROBES = ("-g", "-fpseudo-probe-for-profiling")
BLOCKS = ("-ffunction-sections", "-funique-internal-linkage-names")


@dataclass(frozen=True)
class Program:
    """Relative paths start in the folder of Debian's source package."""
    package: str
    sources: Sequence[str]
    flags: Sequence[str]
    training: Sequence[str]
    trial: Sequence[str]


PROGRAMS = {
    # Lua takes its random numbers from the clock unless it is told otherwise.
    "Lua": Program("lua5.4", ["src/l*[!c].c", "src/lfunc.c", "src/lgc.c"],
                   ["-lm", "-Dluai_makeseed(L)=0", "-Dl_randomizePivot()=0"],
                   [f"{JOBS}/job.lua", "1"], [f"{JOBS}/job.lua", "12"]),
    "pugixml": Program("pugixml", ["src/pugixml.cpp"],
                       ["--driver-mode=g++", "-Isrc", "-DNDEBUG", f"{JOBS}/xml_job.cpp"], ["1"], ["12"]),
    "cmark": Program("cmark", ["src/*.c"], ["-Isrc", "-Iconfigured/src", "-DNDEBUG"], ["test/spec.txt"],
                     ["changelog.txt", "README.md", "why-cmark-and-not-x.md", "test/regression.txt"]),
}


def execute(*command: object, **environment: str) -> None:
    result = subprocess.run([str(word) for word in command], env={**os.environ, **environment},
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout}")


class Workshop:
    """Builds and runs one program."""

    def __init__(self, options: argparse.Namespace, program: Program) -> None:
        self.options, self.program, self.made = options, program, 0
        self.folder = options.folder / "work" / program.package
        self.source = options.folder / "sources" / program.package
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        if not self.source.exists():
            execute(ROOT / "tools" / "unpack-sources", self.source.parent, program.package)
        if "-Iconfigured/src" in program.flags:
            execute("cmake", "-S", self.source, "-B", self.source / "configured")

    def fresh(self) -> Path:
        self.made += 1
        return Path(self.folder, f"{self.made:03}")

    @functools.cache
    def compile(self, *flags: str) -> Path:
        """BOLT cannot move a computed goto in a position-independent program."""
        output = self.fresh()
        sources = sorted(file for pattern in self.program.sources for file in Path().glob(pattern))
        execute(self.options.clang, "--target=aarch64-linux-gnu", "--ld-path=ld.lld-19", "-O2", "-fno-pie",
                "-no-pie", "-Wl,-q,--build-id=sha1", *sources, *self.program.flags, *flags, "-o", output)
        return output

    def record(self, binary: Path, arguments: Sequence[str]) -> tuple[Capture, bytes]:
        folder = self.fresh()
        run = run_program(self.options.build, folder / "run", [binary, *arguments])
        capture = write_capture(self.options.build, folder, [run], SHAPES["system-wide"].but(cpus=1))
        shutil.rmtree(run.folder)
        return capture, run.output

    @functools.cache
    def train(self, binary: Path) -> Capture:
        return self.record(binary, self.program.training)[0]

    def profile(self, binary: Path, *options: str) -> Path:
        output = self.fresh()
        execute(self.options.build / "coretrail",
                *self.train(binary).command("profile", *options, "--binary", binary, "-o", output))
        return output

    @functools.cache
    def guided(self, flags: tuple[str, ...], *options: str) -> tuple[str, ...]:
        """The flags that rebuild with a profile of a build with FLAGS."""
        return (*flags, f"-fprofile-sample-use={self.profile(self.compile(*flags), *options)}")

    def through_perf(self) -> Path:
        binary, samples, profile = self.compile(*LINES), self.fresh(), self.fresh()
        perf = Path(shutil.which(self.options.perf) or sys.exit("perf was not found; name it with --perf"))
        settings = {"HOME": str(self.folder), "PATH": f"{perf.parent}:{os.environ['PATH']}"}
        execute(perf, *self.train(binary).command("inject", "--itrace=i1000il64", "--strip", "-o", samples),
                **settings)
        execute("llvm-profgen-19", f"--binary={binary}", f"--perfdata={samples}", f"--output={profile}",
                **settings)
        return self.compile(*LINES, f"-fprofile-sample-use={profile}")

    def instrumented(self) -> Path:
        root, raw, profile = self.options.folder / "arm64", self.fresh(), self.fresh()
        if not root.exists():
            execute(ROOT / "tools" / "unpack-debian", root, "bookworm", "arm64", "libclang-rt-19-dev")
        runtime = next(root.rglob("libclang_rt.profile-aarch64.a"))
        binary = self.compile("-fprofile-generate", "-noprofilelib", "-Wl,-u,__llvm_profile_runtime",
                              str(runtime))
        execute("qemu-aarch64", "-L", SYSROOT, binary, *self.program.training, LLVM_PROFILE_FILE=str(raw))
        execute("llvm-profdata-19", "merge", raw, "-o", profile)
        return self.compile(f"-fprofile-use={profile}")

    def propelled(self, *flags: str) -> Path:
        folder = self.profile(self.compile(*flags, *BLOCKS, "-fbasic-block-address-map"),
                              "--format=propeller")
        return self.compile(*flags, *BLOCKS, f"-fbasic-block-sections=list={folder}/cc_profile.txt",
                            f"-Wl,--symbol-ordering-file={folder}/ld_profile.txt")

    def bolted(self, *flags: str) -> Path:
        binary, output = self.compile(*flags), self.fresh()
        execute("llvm-bolt-19", binary, "-pa", "-p", self.profile(binary, "--format=bolt"), "-o", output,
                "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions")
        return output


TEXT, BINARY = "--format=llvm", "--format=llvm-binary"
ROUTES: dict[str, Callable[[Workshop], Path]] = {
    "No profile": lambda shop: shop.compile(*LINES),
    "Instrumented PGO": Workshop.instrumented,
    "`perf inject`, llvm-profgen": Workshop.through_perf,
    "`llvm`": lambda shop: shop.compile(*shop.guided(LINES, TEXT)),
    "`llvm-binary`": lambda shop: shop.compile(*shop.guided(LINES, BINARY)),
    "`llvm-binary`, contexts": lambda shop: shop.compile(*shop.guided(LINES, BINARY, "--contexts")),
    "`llvm-binary`, probes": lambda shop: shop.compile(*shop.guided(PROBES, BINARY)),
    "`llvm-binary`, probes, contexts": lambda shop: shop.compile(*shop.guided(PROBES, BINARY, "--contexts")),
    "`bolt`": lambda shop: shop.bolted(*LINES),
    "`propeller`": lambda shop: shop.propelled(),
    "`llvm-binary`, probes, then `propeller`": lambda shop: shop.propelled(*shop.guided(PROBES, BINARY)),
}


def measure(shop: Workshop, routes: Sequence[str]) -> list[str]:
    """Two cells for each route: instructions and taken branches, of the whole process."""
    cells: list[str] = []
    first = None
    os.chdir(shop.source)
    for route in routes:
        capture, output = shop.record(ROUTES[route](shop), shop.program.trial)
        counts = (sum(capture.instructions().values()), capture.edges().total())
        first = first or (output, counts)
        if output != first[0]:
            sys.exit(f"{shop.program.package} prints something else when rebuilt by {route}")
        cells.append(" | ".join(f"{count / 1e6:.2f} M" if not cells else f"{count / base - 1:+.1%}"
                                for count, base in zip(counts, first[1])))
        print(shop.program.package, route, cells[-1], file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="the build folder")
    parser.add_argument("--clang", default="clang-19", help="another, by its full path, needs --route")
    parser.add_argument("--perf", default="perf", help="perf 7.2 or later")
    parser.add_argument("--program", action="append", choices=PROGRAMS, help="only this one; may repeat")
    parser.add_argument("--route", default="", help="only the rows whose names match this pattern")
    options = parser.parse_args()
    options.build = options.build.resolve()
    options.folder = options.build / "rebuild"
    names = options.program or list(PROGRAMS)
    routes = [route for index, route in enumerate(ROUTES) if not index or re.search(options.route, route)]
    columns = [measure(Workshop(options, PROGRAMS[name]), routes) for name in names]
    print("| Profile |", *(f"{name}: instructions | taken branches |" for name in names))
    print("|---|" + "--:|--:|" * len(names))
    for route, *cells in zip(routes, *columns):
        print(f"| {route} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
