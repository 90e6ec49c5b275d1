"""The benchmark's captures. Each is generated on first use and kept."""
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Optional

from tracegen import riscv
from tracegen.capture import Capture
from tracegen.emulate import NEVER, SHAPES, Run, Shape, run_program, write_capture

ROOT = Path(__file__).resolve().parent.parent
_GCC = ["aarch64-linux-gnu-gcc", "-O2", "-g"]
_BARE = ["-ffreestanding", "-nostdlib", "-static", "examples/demo/start.S"]
# How each is compiled, and its arguments.
PROGRAMS: dict[str, tuple[list[str], list[str]]] = {
    "large": (["aarch64-linux-gnu-g++", "-O2", "-g", "-static-libstdc++", "bench/programs/large.cpp"], []),
    "huge": (["aarch64-linux-gnu-g++", "-O2", "-g", "-static-libstdc++", "bench/programs/huge.cpp"], []),
    "interpreter": ([*_GCC, "bench/programs/interpreter.c"], []),
    "loop": ([*_GCC, "bench/programs/loop.c"], []),
    "short": ([*_GCC, "tests/programs/workload.c"], ["0"]),
    "threads": ([*_GCC, "tests/programs/workload.c"], ["100", "3"]),
    "tiny": ([*_GCC, *_BARE, "-DROUNDS=1", "-DLIMIT=200", "bench/programs/loop.c"], []),
    "thumb": (["clang-19", "--target=thumbv7a-linux-gnueabihf", "-mthumb", "-O2", "-fuse-ld=lld",
               "-Wa,-mthumb", "-Wl,--build-id", *_BARE, "bench/programs/interpreter.c"], []),
}
_PYTHON_JOB = """import collections, re
print(len(collections.Counter(re.sub("1", "x", str(i * i))[:3] for i in range(2000))))"""
_NODE_JOB = """
const rows = Array.from({length: 400}, (_, i) => ({id: i, url: `http://host/${i * i}?q=${i % 7}`}));
const parsed = JSON.parse(JSON.stringify(rows)).map(row => new URL(row.url).pathname.replace(/1+/g, "x"));
const text = require("util").inspect(parsed.sort(), {maxArrayLength: null});
console.log(require("crypto").createHash("sha256").update(require("zlib").gzipSync(text)).digest("hex"));"""
_PERL_JOB = r"""my %seen; for my $i (1 .. 6000) { (my $word = sprintf "%x-%s", $i * $i, $i) =~ s/1+/x/g;
$seen{join ":", sort split //, substr $word, 0, 4}++ } print scalar(keys %seen), "\n";"""
# Debian's arm64 builds of real programs, and their arguments.
PACKAGES = ["cpp-12", "python3.11-minimal", "nodejs", "perl-base"]
PACKAGED = {
    "cc1": ["usr/lib/gcc/aarch64-linux-gnu/12/cc1", "-quiet", "-O2", "-fpreprocessed", "-o", "/dev/null"],
    "python": ["usr/bin/python3.11", "-S", "-c", _PYTHON_JOB],
    "node": ["usr/bin/node", "--jitless", "--no-expose-wasm", "--single-threaded", "-e", _NODE_JOB],
    "perl": ["usr/bin/perl", "-e", _PERL_JOB],
}
MB = 10 ** 6


@dataclass(frozen=True)
class Recipe:
    programs: list[str]
    shape: Shape

    def __repr__(self) -> str:
        """Without the defaults, so that a new field outdates only the inputs that use it."""
        return repr((self.programs, sorted(asdict(self.shape).items() - asdict(Shape()).items())))


def _sized(shape: Shape, megabytes: int) -> Shape:
    """The runs are repeated or cut short."""
    return shape.but(repeat=NEVER, total_bytes=megabytes * MB)


_THREAD, _WIDE = SHAPES["thread-ete"], SHAPES["system-wide"]
_DEFAULT, _FLEET = SHAPES["default"], SHAPES["fleet"]
_THREADS = _FLEET.but(copies=1, record_bytes=1000, strobes=1)
_WINDOWS = _FLEET.but(record_bytes=100)
_SAMPLED = SHAPES["sampled"].but(sample_period=10_000)
_SPARSE = SHAPES["paused"].but(sample_period=1000, window=900, window_every=100)
RECIPES = {
    "default": Recipe(["cc1"], _sized(_DEFAULT, 24)),
    "default-4": Recipe(["cc1"], _sized(SHAPES["default-4"], 24)),
    "fleet": Recipe(["node"], _FLEET),
    "wide": Recipe(["node"], _sized(_THREAD, 48)),
    "default-untuned": Recipe(["perl"], _sized(_DEFAULT, 24)),
    "default 500 MB": Recipe(["cc1"], _sized(SHAPES["default-4"], 500)),
    "2,000 threads": Recipe(["large"], _THREADS.but(thread_copies=2000)),
    "20,000 threads": Recipe(["large"], _THREADS.but(thread_copies=20_000)),
    "100,000 windows": Recipe(["large"], _WINDOWS.but(strobes=500)),
    "1,000,000 windows": Recipe(["large"], _WINDOWS.but(strobes=5000)),
    "c++": Recipe(["large"], _THREAD),
    "huge": Recipe(["huge"], _THREAD),
    "interpreter": Recipe(["interpreter"], _THREAD),
    "compiler": Recipe(["cc1"], _THREAD),
    "python": Recipe(["python"], _THREAD),
    "loop": Recipe(["loop"], SHAPES["thread-etmv4"]),
    "processes": Recipe(["short"], _WIDE.but(copies=300)),
    "scattered": Recipe(["short"], _WIDE.but(copies=300, scattered=True)),
    "system-wide": Recipe(["large", "threads"], _WIDE),
    "small": Recipe(["short"], SHAPES["thread-etmv4"].but(repeat=7)),
    "t32": Recipe(["thumb"], _THREAD),
    "t32 12 MB": Recipe(["thumb"], _sized(_THREAD, 12)),
    "etmv3": Recipe(["thumb"], _sized(SHAPES["etmv3"], 12)),
    "ptm": Recipe(["thumb"], _sized(SHAPES["ptm"], 12)),
    "multi-source": Recipe(["threads"], SHAPES["shared-sink"].but(copies=3)),
    "speculative": Recipe(["large"], SHAPES["speculative"]),
    "cycle-counted": Recipe(["large"], SHAPES["cycles"]),
    "return-stack": Recipe(["large"], SHAPES["retstack"]),
    "sampled": Recipe(["large"], _SAMPLED),
    "120 MB": Recipe(["large"], _sized(_THREAD, 120)),
    "1.2 GB": Recipe(["large"], _sized(_THREAD, 1200)),
    "30,000 samples": Recipe(["interpreter"], _SPARSE),
    "300,000 samples": Recipe(["interpreter"], _SPARSE.but(repeat=10)),
    "1,000 processes": Recipe(["tiny"], _WIDE.but(copies=1000, cpus=26, record_bytes=70)),
    "10,000 processes": Recipe(["tiny"], _WIDE.but(copies=10_000, cpus=256, record_bytes=70)),
}


class Inputs:
    def __init__(self, build: Path, folder: Path, corpus: Path) -> None:
        self.build, self.folder, self.corpus = build, folder, corpus

    def binary(self, program: str) -> Path:
        path = self.folder / "programs" / program
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            parts = self._parts_of_huge() if program == "huge" else []
            subprocess.run([*PROGRAMS[program][0], *parts, "-o", path], cwd=ROOT, check=True)
        return path

    def _parts_of_huge(self) -> list[Path]:
        """Each is clang's object for large.cpp with its types renamed, which saves a minute of compiling."""
        first = self.folder / "programs" / "part.o"
        if not first.exists():
            subprocess.run(["clang++-19", "--target=aarch64-linux-gnu", "-O2", "-g", "-w", "-c", "-o", first,
                            "-fdebug-info-for-profiling", "bench/programs/large.cpp"], cwd=ROOT, check=True)
        parts = [first.with_stem(f"part{number}") for number in range(6)]
        for number, part in enumerate(parts):
            part.write_bytes(first.read_bytes().replace(b"Item", b"Itm%d" % number)
                             .replace(b"Index", b"Indx%d" % number))
            subprocess.run(["aarch64-linux-gnu-objcopy", f"--redefine-sym=main={part.stem}", part],
                           check=True)
        return parts

    def _run_packaged(self, folder: Path, path: str, *arguments: str) -> None:
        """Standard input is a preprocessed C program, for the compiler."""
        root = self.folder / "arm64"
        if not (root / path).exists():
            shutil.rmtree(root, ignore_errors=True)
            subprocess.run([ROOT / "tools" / "unpack-debian", root, "bookworm", "arm64", *PACKAGES],
                           stdout=sys.stderr, check=True)
        source = subprocess.check_output([_GCC[0], "-E", "-P", "bench/programs/loop.c"], cwd=ROOT)
        run_program(self.build, folder, [root / path, *arguments], source, str(root))
        for idle_helper in folder.glob("thread.[1-9]*"):
            idle_helper.unlink()

    def _run(self, program: str) -> Run:
        folder = self.folder / "runs" / program
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            if program in PACKAGED:
                self._run_packaged(folder, *PACKAGED[program])
            else:
                run_program(self.build, folder, [self.binary(program), *PROGRAMS[program][1]])
            (folder / "complete").touch()
        return Run(folder, program)

    def _generate(self, name: str) -> Capture:
        folder = self.folder / "captures" / name.replace(" ", "-").replace(",", "")
        recipe, stamp = RECIPES[name], folder / "recipe"
        if not stamp.exists() or stamp.read_text() != repr(recipe):
            print(f"generating {name}", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            runs = [self._run(program) for program in recipe.programs]
            write_capture(self.build, folder, runs, recipe.shape)
            stamp.write_text(repr(recipe))
        return Capture(folder, folder / "debug")

    def riscv_buffer(self, program: str, encoder: str) -> riscv.Buffer:
        """Of a program that needs no C library. Encoding is quick, so only its run is kept."""
        folder = self.folder / "riscv" / program
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            subprocess.run([*riscv.COMPILE, "-static", f"bench/programs/{program}.c", "-o", folder / program],
                           cwd=ROOT, check=True)
            run_program(self.build, folder / "run", [folder / program])
            (folder / "complete").touch()
        return riscv.write_buffer(self.build, folder / encoder, Run(folder / "run", program),
                                  riscv.ENCODERS[encoder].but(total_bytes=10 * MB))

    def get(self, name: str) -> Optional[Capture]:
        """A name with a slash is a folder of the reference captures, which may be absent."""
        if "/" not in name:
            return self._generate(name)
        folder = self.corpus / name
        return Capture(folder, folder.parent / "debug") if folder.is_dir() else None
