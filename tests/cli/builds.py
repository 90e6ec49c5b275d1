"""Programs compiled for profiling, and what LLVM's own tools make of their profiles."""
from dataclasses import dataclass
from pathlib import Path

from profiles import tool
from tracegen.capture import Capture
from tracegen.emulate import Run

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
PROBES = ("-fno-debug-info-for-profiling", "-fpseudo-probe-for-profiling")
LLD = "--ld-path=ld.lld-19"


@dataclass(frozen=True)
class Build:
    program: Path
    run: Run
    capture: Capture


def compile_program(compiler, source, output, *flags):
    """The compiler is gcc, clang or a path to clang. The source is a file, or the language of `guided`."""
    source = PROGRAMS / (f"guided.{source}" if source in ("c", "cpp") else source)
    is_cpp = source.suffix == ".cpp"
    if compiler == "gcc":
        driver = ["aarch64-linux-gnu-g++" if is_cpp else "aarch64-linux-gnu-gcc"]
    else:
        driver = ["clang-19" if compiler == "clang" else compiler, *["--driver-mode=g++"] * is_cpp,
                  "--target=aarch64-linux-gnu", "-fdebug-info-for-profiling"]
    return tool(
    *driver,
    "-O2",
    "-g",
    "-Wl,-q,--build-id=sha1",
    "-o",
    output,
    source,
    *flags,
     cwd=output.parent)


def normalised(profile):
    return tool("llvm-profdata-19", "merge", "--sample", "--text", "--drop-profile-symbol-list", profile,
                "-o", "-")


def through_profgen(profile, build, binary=None, options=("--format=text",)):
    ranges = profile(build, "llvm-ranges", binary)
    theirs = ranges.with_name("theirs")
    tool("llvm-profgen-19", f"--binary={binary or build.program}", f"--unsymbolized-profile={ranges}",
         "--use-offset=0", *options, f"--output={theirs}")
    return theirs
