"""Times whole processes, and prints tables in Markdown."""
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

Command = Sequence[object]
OUTPUT = "output"  # the name that commands write to, in the scratch folder
REPEAT_SECONDS = 1.0


class Failure(Exception):
    """A measured command did not succeed."""


@dataclass(frozen=True)
class Stopwatch:
    scratch: Path
    runs: int

    def _environment(self) -> dict[str, str]:
        """A private HOME keeps the user's perf settings out, and perf's additions out of the user's cache."""
        return {**os.environ, "HOME": str(self.scratch), "DEBUGINFOD_URLS": ""}

    def execute(self, command: Command, stdin: bytes = b"", keep_output: bool = False) -> str:
        result = subprocess.run([str(word) for word in command], input=stdin, stderr=subprocess.PIPE,
                                stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
                                cwd=self.scratch, env=self._environment())
        if result.returncode:
            message = result.stderr.decode(errors="replace").strip()
            raise Failure(f"{' '.join(map(str, command[:12]))}: status {result.returncode}: {message}")
        return result.stdout.decode() if keep_output else ""

    def _remove_output(self) -> None:
        shutil.rmtree(self.scratch / OUTPUT, ignore_errors=True)
        (self.scratch / OUTPUT).unlink(missing_ok=True)

    def seconds(self, command: Command, stdin: bytes = b"") -> float:
        """The best wall time. A command is run again only while its runs add up to under a second."""
        times: list[float] = []
        while len(times) < self.runs and sum(times) < REPEAT_SECONDS:
            self._remove_output()
            start = time.perf_counter()
            self.execute(command, stdin)
            times.append(time.perf_counter() - start)
        return min(times)

    def megabytes(self, command: Command) -> float:
        """Peak resident memory. GNU time starts the command, which would otherwise inherit our own peak."""
        report = self.scratch / "memory"
        self._remove_output()
        self.execute(["time", "-f", "%M", "-o", report, *command])
        return int(report.read_text()) * 1024 / 1e6

    def serial_share(self, command: Command) -> float:
        """The first thread's part of all CPU time. Linux keeps its count until the process is reaped."""
        self._remove_output()
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                                   stderr=subprocess.DEVNULL, cwd=self.scratch, env=self._environment())
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        nanoseconds = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise Failure(f"{' '.join(map(str, command))} failed")
        return nanoseconds / 1e9 / float(usage.ru_utime + usage.ru_stime)


class Table:
    """Prints each row as it comes, and counts the floors that were missed."""

    def __init__(self, title: str, *columns: str) -> None:
        self.missed = 0
        self.heading = f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}\n"

    def row(self, *cells: object, goal: str, met: bool) -> None:
        self.missed += not met
        print(f"{self.heading}| {' | '.join(map(str, cells))} | {goal}{'' if met else ' **missed**'} |",
              flush=True)
        self.heading = ""


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"
