"""What ran in each calling context of one A64 program, from the emulator's log and with no decoder."""
import struct
from array import array
from collections import Counter, defaultdict

from profiles import tool
from tracegen.elf import Elf

BRANCH, CALL, RETURN = 3, 8, 16


def steps(build):
    """Each block from main's entry to its return: its first and last address, its flags and its target."""
    bias, main = build.run.bias(build.program), Elf(build.program).symbols()["main"]
    blocks = [(start - bias, end - 4 - bias, flags) for start, end,
              flags in struct.iter_unpack("<QQ6xH", (build.run.folder / "blocks").read_bytes())]
    log = [blocks[index] for index in array("I", (build.run.folder / "thread.0").read_bytes())]
    start, depth = [block[0] for block in log].index(main), 0
    for (first, last, flags), (target, *_) in zip(log[start:], log[start + 1:]):
        yield first, last, flags, target
        depth += bool(flags & CALL) - bool(flags & RETURN)
        if depth < 0:
            return


def functions(build):
    """Names by address."""
    lines = tool("llvm-nm-19", "--defined-only", build.program).splitlines()
    return {int(address, 16): name for address, kind, name in map(str.split, lines) if kind in "Tt"}


def entered(chain, site):
    """The chain of what a site calls, as docs/counts-format.md defines it."""
    return chain[:chain.index(site) + 1] if site in chain else (*chain, site)


def true_contexts(build):
    """How often each address ran, by the chain of call sites."""
    counts, entries, chain, returns = defaultdict(Counter), functions(build), (), []
    for first, last, flags, target in steps(build):
        counts[chain].update(range(first, last + 1, 4))
        if flags & CALL:
            returns.append(chain)
        if flags & RETURN:
            chain = returns.pop() if returns else ()
        elif flags & BRANCH and target != last + 4 and target in entries:
            chain = entered(chain, last)
    return counts


def through_profgen(build, folder):
    """llvm-profgen's profile from one sample, whose branch stack holds every branch that main took."""
    code = Elf(build.program).code()[0].pages()
    taken = [(last, target) for _, last, flags, target in steps(build) if flags & BRANCH
             and target != last + 4]
    # It counts only between branches, so the stack runs from a call of main to its return. 1 is outside.
    taken = [(1, Elf(build.program).symbols()["main"]), *taken[:-1], (taken[-1][0], 1)]
    branches = "".join(f" {source:#x}/{target:#x}/P/-/-/0 " for source, target in reversed(taken))
    mapping = f"[{code.address:#x}({code.size:#x}) @ {code.offset:#x} 00:00 0 0]: r-xp {build.program}"
    (folder / "script").write_text(f"PERF_RECORD_MMAP2 1/1: {mapping}\n\n\t1\n{branches}\n")
    tool("llvm-profgen-19", f"--binary={build.program}", f"--perfscript={folder}/script", "--format=text",
         "--csspgo-preinliner=0", "--gen-cs-nested-profile=0", "--csprof-merge-cold-context=0",
         f"--output={folder}/theirs")
    return folder / "theirs"
