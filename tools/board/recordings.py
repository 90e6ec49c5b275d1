"""What is recorded on the board."""
from dataclasses import dataclass


@dataclass(frozen=True)
class Generation:
    suite: str
    cpu: str
    kernel_level: int
    kpti: bool  # exceptions enter through a trampoline
    prefix: str  # of its recordings' folders


# Debian 12's kernel has no driver for the ETR.
NEWEST = Generation("sid", "neoverse-n1", 2, False, "")
OLDER = Generation("trixie", "cortex-a57", 1, True, "older-")


@dataclass(frozen=True)
class Recording:
    name: str
    command: str  # for the guest's shell, in a folder with the programs; it leaves perf.data
    quick: bool = False  # CI makes it
    afterwards: str = ""  # runs when the truth is complete
    generation: Generation = NEWEST

    @property
    def folder(self) -> str:
        return self.generation.prefix + self.name


# A buffer is read only when no CPU writes to the sink, so some recordings need room for all their trace.
_ROOM = "-m,32M"
_ALONE = "./app compute signals libraries vdso module exec"
# Opening a file of the host's puts the thread to sleep, which ends its buffer.
_LOCALLY = "rm app; cp /opt/board/app /opt/board/*.so .;"
_BOTH = [
    Recording("default", "perf record -e cs_etm//u -- ./app", quick=True),
    Recording("per-thread", "perf record -e cs_etm//u --per-thread -- ./app", quick=True),
    Recording("system-wide", f"perf record -e cs_etm//u -a {_ROOM} -- ./app", quick=True),
    Recording("kernel", f"perf record -e cs_etm// --kcore {_ROOM} -- ./app", quick=True),
    Recording("pipe", "perf record -e cs_etm//u -o - -- ./app >perf.data", quick=True),
    Recording("compressed", "perf record -e cs_etm//u -z -- ./app"),
    Recording("snapshot", "perf record -e cs_etm//u -Se -m,64K -- ./app long crash", quick=True),
]
RECORDINGS = [
    *_BOTH,
    Recording("system-wide-kernel", f"perf record -e cs_etm// -a --kcore {_ROOM} -- ./app threads"),
    Recording("vmlinux", f"perf record -e cs_etm// {_ROOM} -- ./app compute signals module"),
    Recording("overrun", "perf record -e cs_etm//u -m,64K -- ./app long"),
    Recording("switch-output",
              "perf record -e cs_etm//u --switch-output=signal -- ./app compute signals switch threads exec"),
    Recording("namespace", "perf record -e cs_etm//u -- unshare -pf ./app"),
    Recording("inside-namespace", "unshare -pf --mount-proc perf record -e cs_etm//u -- ./app"),
    Recording("filter",
              "perf record -e cs_etm//u --filter 'filter collatz @ ./app' -- ./app compute"),
    Recording("start-stop", "perf record -e cs_etm//u --per-thread --filter "
              "'start compute @ ./app, stop fibonacci @ ./app' -- ./app compute compute"),
    Recording("sampled", "perf record -T -e cs_etm//u -e cycles/period=100003/u -- ./app", quick=True),
    Recording("paused", "perf record -T -e cs_etm/aux-action=start-paused,timestamp=1/u "
              "-e cycles/aux-action=resume,period=835021/u -e cycles/aux-action=pause,period=100003/u "
              "-- ./app long"),
    Recording("aux-sample",
              "perf record --aux-sample=8192 -e '{cs_etm//u,cycles/period=100003/u}' -- ./app long"),
    Recording("jit", "perf record -e cs_etm//u -- ./jit counter",
              afterwards="perf inject --jit -i perf.data -o injected.data"),
    Recording("jit-monotonic", "perf record -e cs_etm//u -- ./jit monotonic"),
    Recording("replaced", f"{_LOCALLY} perf record -e cs_etm//u -- ./app replace"),
    Recording("replaced-per-thread", f"{_LOCALLY} perf record -e cs_etm//u --per-thread -- ./app replace"),
    Recording("crash", "perf record -e cs_etm//u -- ./app compute crash"),
    Recording("no-timestamps", "perf record -e cs_etm/timestamp=0/u -- ./app"),
    Recording("rare-timestamps", "perf record -e cs_etm/timestamp=12/u -- ./app"),
    Recording("return-stack", "perf record -e cs_etm/retstack/u -- ./app"),
    Recording("broadcast", "perf record -e cs_etm/branch_broadcast/u -- ./app"),
    Recording("cycles", "perf record -e cs_etm/cycacc/u -- ./app"),
    Recording("every-option",
              f"perf record -e cs_etm/retstack,cycacc,cc_threshold=16/ --kcore {_ROOM} -- {_ALONE}"),
    Recording("demo", "perf record -e cs_etm/cycacc,cc_threshold=64,timestamp=10/u -- /bin/huffman"),
    *(Recording(both.name, both.command, generation=OLDER) for both in _BOTH),
]
