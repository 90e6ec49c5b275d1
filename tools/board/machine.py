"""Boots the board once, and makes some recordings on it."""
import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from . import parts
from .recordings import Generation, Recording

CPUS = 2
RAM_START, RAM_SIZE, KERNEL_RAM_SIZE = 0x40000000, 2048 << 20, 1920 << 20
PAGES = RAM_START + KERNEL_RAM_SIZE  # the mailbox, the ETR and each ETM, as plugin.c has them
ICOUNT_SHIFT = 1  # an instruction takes 2 ns
TIMER_HZ = 100_000_000
SECONDS = 3600
_COMMAND_LINE = f"mem={KERNEL_RAM_SIZE >> 20}M cma=256M console=ttyAMA0 quiet panic=-1 kvm-arm.mode=none"


class Failure(Exception):
    """The guest did not finish."""


def _coresight_nodes() -> str:
    def component(kind: str, page: int, rest: str) -> str:
        address = PAGES + 4096 * page
        return (f'{kind}@{address:x} {{ compatible = "arm,coresight-{kind}", "arm,primecell"; '
                f'reg = <0 {address:#x} 0 0x1000>; '
                f'clocks = <&{{/apb-pclk}}>; clock-names = "apb_pclk"; {rest} }};')

    def port(label: str, remote: str, number: int = 0) -> str:
        endpoint = f"{label}: endpoint {{ remote-endpoint = <&{remote}>; }};"
        return f"port@{number} {{ reg = <{number}>; {endpoint} }};"

    def ports(direction: str, *each: str) -> str:
        return f"{direction}-ports {{ #address-cells = <1>; #size-cells = <0>; {' '.join(each)} }};"

    inputs = ports("in", *(port(f"funnel{cpu}", f"etm{cpu}", cpu) for cpu in range(CPUS)))
    output = ports("out", port("funnel", "etr"))
    return "\n".join([
        "/ { chosen { kaslr-seed = <0x1234 0x56789abc>; };",
        *(component("etm4x", 2 + cpu, f"cpu = <&{{/cpus/cpu@{cpu}}}>; " +
                    ports("out", port(f"etm{cpu}", f"funnel{cpu}"))) for cpu in range(CPUS)),
        f'funnel {{ compatible = "arm,coresight-static-funnel"; {inputs} {output} }};',
        component("tmc", 1, "dma-coherent; " + ports("in", port("etr", "funnel"))),
        "};"])


def _option(path: Path) -> str:
    return str(path).replace(",", ",,")


@dataclass(frozen=True)
class Board:
    build: Path
    generation: Generation

    @property
    def store(self) -> Path:
        return self.build / "board" / "parts"

    def _machine(self) -> list[str]:
        return [*parts.qemu(self.store), "-nodefaults", "-display", "none", "-nic", "none", "-smp", str(CPUS),
                "-M", "virt,gic-version=3,its=off,dtb-randomness=off,virtualization=on",
                "-cpu", f"{self.generation.cpu},cntfrq={TIMER_HZ}", "-m", f"{RAM_SIZE >> 20}M"]

    def _write_device_tree(self, path: Path) -> None:
        subprocess.run([*self._machine(), "-M", f"dumpdtb={_option(path)}"], check=True)
        source = subprocess.check_output(["dtc", "-q", "-I", "dtb", "-O", "dts", path], text=True)
        subprocess.run(["dtc", "-q", "-O", "dtb", "-o", path], input=source + _coresight_nodes(), text=True,
                       check=True)

    @staticmethod
    def _write_initrd(path: Path, system: parts.System) -> None:
        folder = path.with_suffix(".files")
        (folder / "modules").mkdir(parents=True)
        shutil.copy(system.root / "usr/bin/busybox", folder)
        shutil.copy(parts.HERE / "init", folder)
        for number, module in enumerate(system.modules().values()):
            (folder / "modules" / f"{number:02}.ko").write_bytes(module)
        names = "\n".join(sorted(str(file.relative_to(folder)) for file in folder.rglob("*")))
        path.write_bytes(subprocess.check_output(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"],
                                                 input=names.encode(), cwd=folder))

    @staticmethod
    def _write_jobs(folder: Path, recordings: Sequence[Recording]) -> None:
        lines = [f"MAILBOX={PAGES:#x}", (parts.HERE / "record.sh").read_text()]
        for number, recording in enumerate(recordings, 1):
            (folder / str(number)).mkdir(parents=True)
            lines.append(shlex.join(["record", str(number), recording.command, recording.afterwards]))
        (folder / "jobs").write_text("\n".join([*lines, "finish\n"]))

    def _boot(self, scratch: Path, system: parts.System, ram: int) -> None:
        shared = {"root": system.root, "programs": self.store / "programs", "build": self.build / "aarch64",
                  "demo": parts.ROOT / "examples/demo/bin", "out": scratch / "out"}
        plugin = {"ram": f"/proc/self/fd/{ram}", "ram_start": RAM_START, "ram_size": RAM_SIZE, "pages": PAGES,
                  "cpus": CPUS, "kernel_level": self.generation.kernel_level,
                  "tick": 10 ** 9 // TIMER_HZ >> ICOUNT_SHIFT, "truth": _option(shared["out"])}
        command = [
            *self._machine(), "-M", "memory-backend=ram", "-no-reboot", "-serial", "stdio", "-seed", "1",
            "-object", f"memory-backend-file,id=ram,size={RAM_SIZE},mem-path={plugin['ram']},share=on",
            "-icount", f"shift={ICOUNT_SHIFT},sleep=on", "-kernel", str(system.kernel()),
            "-append", f"{_COMMAND_LINE} kpti={self.generation.kpti:d}",
            "-dtb", str(scratch / "board.dtb"), "-initrd", str(scratch / "initrd"), "-plugin",
            ",".join([_option(self.build / "tools" / "libboard_plugin.so"),
                      *(f"{name}={value}" for name, value in plugin.items())])]
        for tag, folder in shared.items():
            access = "" if tag == "out" else ",readonly=on"
            command += ["-fsdev", f"local,id={tag},path={_option(folder)},security_model=none{access}",
                        "-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}"]
        with (scratch / "console").open("wb") as console:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, pass_fds=[ram],
                           timeout=SECONDS)

    def record(self, recordings: Sequence[Recording]) -> None:
        """Leaves a folder for each, with what it wrote, its archive, its messages and the truth."""
        system = parts.system(self.store, self.generation.suite)
        with tempfile.TemporaryDirectory(dir=self.store) as name, open(os.memfd_create("ram"), "wb") as ram:
            scratch = Path(name)
            ram.truncate(RAM_SIZE)
            self._write_device_tree(scratch / "board.dtb")
            self._write_initrd(scratch / "initrd", system)
            self._write_jobs(scratch / "out", recordings)
            self._boot(scratch, system, ram.fileno())
            if not (scratch / "out" / "finished").exists():
                raise Failure((scratch / "console").read_text(errors="replace"))
            for number, recording in enumerate(recordings, 1):
                folder = self.build / "board" / recording.folder
                shutil.rmtree(folder, ignore_errors=True)
                (scratch / "out" / str(number)).rename(folder)
