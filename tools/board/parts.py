"""Fetches Debian's builds of QEMU, Linux, perf and BusyBox once, and builds what the guest runs."""
import lzma
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).resolve().parent
_KERNEL = "?name(^linux-image-arm64$)"
# The packages that hold the current kernel and its modules, without the tools that would install them.
_KERNEL_FILES = (f"?and(?name(^linux-[ibm][a-z]*-[0-9]),"
                 f"?or(?reverse-depends({_KERNEL}),?reverse-depends(?reverse-depends({_KERNEL}))))!")
_MODULES = ["virtio_mmio", "9pnet_virtio", "9p", "coresight-funnel", "coresight-tmc", "coresight-etm4x"]
MOUNT_POINTS = ["bin", "proc", "sys", "dev", "tmp", "root", "opt", "mnt"]


def _unpacked(folder: Path, suite: str, architecture: str, *packages: str) -> Path:
    if not folder.exists():
        print(f"fetching {folder}", flush=True)
        subprocess.run([ROOT / "tools" / "unpack-debian", folder, suite, architecture, *packages], check=True)
    return folder


def qemu(parts: Path) -> list[str]:
    """Debian 12's own QEMU gives plugins no registers."""
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    root = _unpacked(parts / "qemu", "bookworm-backports", architecture, "qemu-system-arm")
    loader = next(root.glob("lib/*-linux-gnu/ld-linux-*"))
    libraries = ":".join(map(str, [loader.parent, *root.glob("usr/lib/*-linux-gnu")]))
    return [str(loader), "--library-path", libraries, str(root / "usr/bin/qemu-system-aarch64")]


@dataclass(frozen=True)
class System:
    """The guest's root file system."""
    root: Path

    def kernel(self) -> Path:
        return next(path for pattern in ("usr/lib/modules/*/vmlinuz", "boot/vmlinuz-*")
                    for path in self.root.glob(pattern))

    def modules(self) -> dict[Path, bytes]:
        """Each comes after those that it needs."""
        files = {path.name.removesuffix(".ko.xz").replace("-", "_"): path
                 for path in (self.root / "usr/lib/modules").rglob("*.ko.xz")}
        found: dict[Path, bytes] = {}

        def add(name: str) -> None:
            path = files[name.replace("-", "_")]
            if path not in found:
                module = lzma.decompress(path.read_bytes())
                for needed in re.findall(rb"\0depends=([^\0]*)", module)[0].decode().split(","):
                    if needed:
                        add(needed)
                found[path] = module
        for name in _MODULES:
            add(name)
        return found

    def remove_other_modules(self) -> None:
        """perf walks through them all for each recording."""
        used = self.modules()
        for path in sorted(self.root.glob("usr/lib/modules/*/*/**/*"), reverse=True):
            if not path.is_dir() and path not in used:
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()


def system(parts: Path, suite: str) -> System:
    root = _unpacked(parts / suite, suite, "arm64", _KERNEL_FILES, "linux-perf", "busybox-static")
    for name in MOUNT_POINTS:
        (root / name).mkdir(exist_ok=True)
    if not (root / "lib").is_symlink():
        System(root).remove_other_modules()
        (root / "lib").symlink_to("usr/lib")
    return System(root)


def vmlinux(parts: Path, suite: str) -> Path:
    """The package is over a gigabyte."""
    release = next(system(parts, suite).root.glob("usr/lib/modules/*")).name
    root = _unpacked(parts / f"{suite}-debug", suite, "arm64", f"linux-image-{release}-dbg!")
    return next(path for path in root.rglob("vmlinux*") if path.is_file()).resolve()


def build_programs(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    library = ["tools/board/programs/library.c", "-shared", "-fPIC"]
    programs = {
        "app": ["tools/board/programs/app.c", "-D_GNU_SOURCE", "-Wl,-rpath,$ORIGIN"],
        "jit": ["tools/board/programs/jit.c"],
        "workload": ["tests/programs/workload.c"],
        "libfirst.so": [*library, "-DVARIANT=1"],
        "libsecond.so": [*library, "-DVARIANT=2"],
    }
    for name, arguments in programs.items():
        subprocess.run(["aarch64-linux-gnu-gcc", "-O2", "-g", "-o", folder / name, *arguments], cwd=ROOT,
                       check=True)
