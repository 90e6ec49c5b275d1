"""A folder with a perf.data, its build-id cache and the truth about what ran."""
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, NamedTuple


class Sample(NamedTuple):
    tid: int
    ip: int
    branches: list[tuple[int, int]]  # newest first
    returns: list[int]


class Shadow(NamedTuple):
    tid: int
    ip: int
    visible: list[int]  # return addresses pushed since trace last started, newest first
    hidden: list[int]  # the older ones


def _numbers(text: str) -> list[int]:
    return [int(word, 16) for word in text.split()]


@dataclass(frozen=True)
class Capture:
    folder: Path
    cache: Path

    @property
    def data(self) -> Path:
        return self.folder / "perf.data"

    def command(self, name: str, *arguments: object) -> list[str]:
        """The arguments that make coretrail, or perf, run a command on this capture."""
        return ["--buildid-dir", str(self.cache), name, "-i", str(self.data), *map(str, arguments)]

    def _lines(self, name: str) -> list[str]:
        return (self.folder / f"truth.{name}").read_text().splitlines()

    def _pairs(self, name: str) -> Counter[tuple[int, int, int]]:
        return Counter({(int(tid), int(first, 16), int(second, 16)): int(count)
                        for tid, first, second, count in map(str.split, self._lines(name))})

    def edges(self) -> Counter[tuple[int, int, int]]:
        """Taken branches by thread, source and target."""
        return self._pairs("edges")

    def calls(self) -> Counter[tuple[int, int, int]]:
        return self._pairs("calls")

    def blocks(self) -> Counter[tuple[int, int, int]]:
        """Straight runs by thread, start and exclusive end. They may overlap."""
        return self._pairs("blocks")

    def instructions(self) -> dict[int, int]:
        return {int(tid): int(count) for tid, count in map(str.split, self._lines("instructions"))}

    def cycles(self) -> int:
        return int(self._lines("cycles")[0])

    def samples(self) -> list[Sample]:
        """Each thread's are in order."""
        samples = []
        for line in self._lines("stacks"):
            history, returns = line.split("|")
            tid, ip, *branches = history.split()
            pairs = [(int(source, 16), int(target, 16))
                     for source, target in (branch.split("/") for branch in branches)]
            samples.append(Sample(int(tid), int(ip, 16), pairs, _numbers(returns)))
        return samples

    def shadow_stacks(self) -> list[Shadow]:
        stacks = []
        for line in self._lines("shadow"):
            tid, rest = line.split(maxsplit=1)
            (ip, *visible), hidden = map(_numbers, rest.split("|"))
            stacks.append(Shadow(int(tid), ip, visible, hidden))
        return stacks


def branch_counts(output: str | Iterable[str]) -> Counter[tuple[int, int, int]]:
    """Counts `script --itrace=b -F tid,ip,addr` as `Capture.edges` does, without trace starts and ends."""
    counts: Counter[tuple[int, int, int]] = Counter()
    for line, count in Counter(output.splitlines() if isinstance(output, str) else output).items():
        if "=>" in line:
            tid, source, _, target = line.split()
            if int(source, 16) and int(target, 16):
                counts[int(tid), int(source, 16), int(target, 16)] += count
    return counts


def plain_lines(output: str, drop_zero: bool = False) -> list[str]:
    """With white space collapsed, and optionally without the branches that start and end trace."""
    lines = [" ".join(line.split()) for line in output.splitlines() if line.strip()]
    return [line for line in lines if not (drop_zero and (" 0 =>" in f" {line}" or "=> 0 " in f"{line} "))]
