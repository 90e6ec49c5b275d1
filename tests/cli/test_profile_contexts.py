"""Calling contexts and the order of first execution, against the emulator, llvm-profgen, clang and lld."""
import functools
import itertools
import re
from collections import Counter, defaultdict

import pytest
from builds import LLD, PROBES, PROGRAMS, Build, compile_program, normalised
from contexts import entered, functions, steps, through_profgen, true_contexts
from profiles import counts_file, per_instruction, read_contexts, read_lists
from tracegen.elf import Elf

NO_TAIL_CALLS = "-fno-optimize-sibling-calls"


def counted(coretrail, capture, *arguments, **options):
    command = capture.command("profile", "--format=counts", "--contexts", "--binary=guided", "-o", "-")
    return coretrail(*command, *arguments, binary=True, **options).stdout


def by_instruction(data, addresses):
    found = {chain: Counter({address: count for address, count in per_instruction(runs).items()
                             if address in addresses}) for chain, runs in read_contexts(data).items()}
    return {chain: counts for chain, counts in found.items() if counts}


@pytest.mark.parametrize("shape, changes", [
    ("thread-ete", {"sync_bytes": 40}), ("retstack", {"seed": 1, "quantum": 100}),
    ("system-wide", {"seed": 2, "quantum": 50, "record_bytes": 100}),
    ("sampled", {"sample_period": 500, "call_chains": True})], ids=str)
def test_contexts_equal_the_emulators(coretrail, built, record, shape, changes):
    build = built("clang", "contexts.c")
    truth = true_contexts(build)
    data = counted(coretrail, record(build.run, shape=shape, **changes), env={"CORETRAIL_PIECE_BYTES": "128"})
    assert len(truth) > 10 and by_instruction(data, set().union(*truth.values())) == truth


def test_contexts_through_threads_signals_and_longjmp(coretrail, built, run_emulated, record):
    program = built("gcc", "workload.c", NO_TAIL_CALLS).program
    run = run_emulated(program, 5, 2)
    capture, bias, code = record(run, shape="system-wide",
                                 shadow_period=13), run.bias(program), Elf(program).code()[0]
    found = {chain: per_instruction(runs)
             for chain, runs in read_contexts(counted(coretrail, capture)).items()}
    flat = coretrail(*capture.command("profile", "--format=llvm-ranges", "--binary=guided", "-o", "-")).stdout
    assert sum(found.values(), Counter()) == per_instruction(read_lists(flat)[0])
    checked, own = set(), set(range(code.address, code.address + code.size))
    # Start-up code enters this by a tail call, which the emulator's stack does not keep.
    symbols = Elf(program).symbols()
    own -= set(range(symbols["register_tm_clones"], symbols["__do_global_dtors_aux"]))
    for stack in (stack for stack in capture.shadow_stacks() if stack.ip - bias in own):
        sites = itertools.takewhile(own.__contains__,
                                    (each - bias - 4 for each in stack.visible + stack.hidden))
        checked.add((functools.reduce(entered, reversed(list(sites)), ()), stack.ip - bias))
    assert len(checked) > 100 and not {(chain, ip) for chain, ip in checked
                                       if not found.get(chain, {}).get(ip)}


@pytest.mark.parametrize("shape", ["paused", "aux-samples"])
def test_windows_take_their_outer_frames_from_the_sample(coretrail, built, record, shape):
    build = built("clang", "contexts.c", NO_TAIL_CALLS)
    own, bias = set().union(*true_contexts(build).values()), build.run.bias(build.program)
    capture = record(build.run, shape=shape, sample_period=100, window=40, call_chains=True, shadow_period=1)
    truth = defaultdict(Counter)
    for stack in (stack for stack in capture.shadow_stacks() if stack.ip - bias in own):
        sites = [address - bias - 4 for address in reversed(stack.visible + stack.hidden)]
        truth[functools.reduce(entered, (site for site in sites if site in own), ())][stack.ip - bias] += 1
    assert len(truth) > 8 and by_instruction(counted(coretrail, capture), own) == truth


@pytest.mark.parametrize("compiler, flags", [("clang", ("-fno-debug-info-for-profiling",)),
                                             ("clang-23", PROBES)], ids=["lines", "probes"])
def test_contexts_equal_llvm_profgens(built, profile, compiler, flags, tmp_path):
    """With discriminators, llvm-profgen would give a callee's entries to a context of their own."""
    build = built(compiler, "contexts.c", "-no-pie", NO_TAIL_CALLS, *flags)

    def records(path):
        """llvm-profgen gives the entries of a recursion to one level more than has its instructions."""
        return {record for record in re.split(r"\n(?=\[)", normalised(path).strip())
                if "descend" not in record.split("]")[0]}
    theirs = records(through_profgen(build, tmp_path))
    assert len(theirs) > 8
    for format in ("llvm", "llvm-binary"):
        assert records(profile(build, format, options=["--contexts"])) == theirs


def entries_by_context(path):
    return {header: int(count)
            for header, count in re.findall(r"^\[(.*)\]:\d+:(\d+)$", path.read_text(), re.MULTILINE)}


@pytest.mark.parametrize("compiler, flags", [("clang", ()), ("clang-23", PROBES)], ids=["lines", "probes"])
def test_entries_are_those_of_the_source(built, profile, compiler, flags):
    entries = entries_by_context(profile(built(compiler, "contexts.c", *flags), "llvm",
                                         options=["--contexts"]))
    known = re.findall(r"enters (\w+) @ (\w+) (\d+) \*/", (PROGRAMS / "contexts.c").read_text())
    assert len(known) == 6
    for caller, callee, count in known:
        assert sum(times for header, times in entries.items()
                   if re.fullmatch(rf"main:.*{caller}\S* @ {callee}", header)) == int(count), (caller, callee)


@pytest.mark.parametrize("compiler, flags, format", [
    ("clang", (), "llvm"), ("clang-23", PROBES, "llvm-binary")], ids=["lines", "probes"])
def test_clang_inlines_by_context(built, profile, compiler_named, run_emulated, compiler, flags, format,
                                  tmp_path):
    path = profile(built(compiler, "contexts.c", *flags), format, options=["--contexts"])
    source = tmp_path / "contexts.c"
    source.write_text((PROGRAMS / "contexts.c").read_text().replace("__attribute__((noinline))", ""))
    remarks = compile_program(compiler_named(compiler), source, tmp_path / "rebuilt", *flags,
                              f"-fprofile-sample-use={path}", "-Rpass=sample-profile-inline")
    assert re.search(r"'odd' inlined into 'work' to match profiling context .* at callsite work:4", remarks)
    assert "warning" not in remarks and run_emulated(tmp_path / "rebuilt").output == b""


def test_no_chain_repeats_a_call_of_the_source(built, profile, tmp_path):
    """clang crashes on some chains that do. Here one line has two calls, which only addresses tell apart."""
    source = tmp_path / "tree.c"
    source.write_text("volatile int depth = 5, sink;\n"
                      "void tree(int n) { if (n) { tree(n - 1); tree(n - 1); } sink = n; }\n"
                      "int main(void) { tree(depth); return 0; }\n")
    path = profile(built("clang", source, "-fno-debug-info-for-profiling"), "llvm", options=["--contexts"])
    assert entries_by_context(path) == {"main": 1, "main:0 @ tree": 1, "main:0 @ tree:0 @ tree": 62}
    assert re.search(r"tree:0 @ tree]:\d+:62\n 0: 62 tree:60\n", path.read_text())


def test_cold_contexts_count_without_their_callers(coretrail, built, profile):
    build = built("clang", "contexts.c")

    def by_function(entries):
        sums = Counter()
        for header, count in entries.items():
            sums[header.split()[-1]] += count
        return sums
    whole = entries_by_context(profile(build, "llvm", options=["--contexts"]))
    trimmed = entries_by_context(profile(build, "llvm", options=["--contexts", "--max-contexts=8"]))
    assert trimmed["main:3 @ work:4 @ odd:2 @ leaf"] == 300 and "main:3 @ work:8 @ tail" not in trimmed
    assert trimmed["tail"] == 7 and by_function(trimmed) == by_function(whole)


def test_contexts_survive_shards_and_merge(coretrail, built, record, profile, tmp_path):
    build = built("clang", "contexts.c")
    build = Build(build.program, build.run,
                  record(build.run, shape="system-wide", quantum=500, record_bytes=500))
    whole, parts = counted(coretrail, build.capture), [tmp_path / f"{index}" for index in range(3)]
    for part in parts:
        part.write_bytes(counted(coretrail, build.capture, f"--shard={part.name}/3"))
        assert 1 < len(read_contexts(part.read_bytes())) and read_contexts(
            part.read_bytes()) != read_contexts(whole)
    coretrail("merge", "-o", tmp_path / "sum", *parts)
    assert (tmp_path / "sum").read_bytes() == whole
    for options in ([], ["--contexts"]):
        result = coretrail("profile", "-i", tmp_path / "sum", "--format=llvm", "--binary=guided", "-o", "-",
                           *options)
        assert result.stdout == profile(build, "llvm", options=options).read_text()
    flat = profile(build, "counts")
    assert "without --contexts" in coretrail("merge", "-o", "-", tmp_path / "sum", flat, status=1).stderr
    assert "no contexts" in coretrail("profile", "-i", flat, "--format=llvm", "--contexts", "-o",
                                      tmp_path / "out", status=1).stderr


def test_merged_contexts_have_the_documented_bytes(coretrail, tmp_path):
    def file(*contexts):
        return counts_file([(b"/app", b"", {(0, 0): 1}, {}, [(0, 0, {}, {}), *contexts])])
    run = {(0, 0): 1}
    (tmp_path / "a").write_bytes(file((0, 20, {}, {}), (1, 8, run, {})))
    (tmp_path / "b").write_bytes(file((0, 12, run, {}), (0, 20, run, {}), (2, 8, run, {})))
    expected = [(0, 0, {}, {}), (0, 12, run, {}), (0, 20, run, {}), (2, 8, {(0, 0): 2}, {})]
    for names in ("ab", "ba"):
        merged = coretrail("merge", "-o", "-", *names, cwd=tmp_path, binary=True).stdout
        assert merged == counts_file([(b"/app", b"", {(0, 0): 2}, {}, expected)])
    for damaged in (file((1, 8, run, {})), file((0, 8, run, {}), (0, 8, run, {})),
                    file((0, 8, run, {}), (1, 8, run, {}))):
        assert b"damaged" in coretrail("merge", "-o", "-", "-", input=damaged, binary=True, status=1).stderr


def test_lld_follows_the_order_of_first_execution(coretrail, built, profile):
    flags = (LLD, "-ffunction-sections")
    build = built("clang", "contexts.c", *flags)
    names, order = functions(build), profile(build, "order", options=["--order=startup"])
    expected = list(dict.fromkeys(names[first] for first, *_ in steps(build) if first in names))
    listed = order.read_text().split()
    assert listed[0] == "_start" and [name for name in listed if name in expected] == expected
    symbols = Elf(built("clang", "contexts.c", *flags,
                        f"-Wl,--symbol-ordering-file={order}").program).symbols()
    assert len(expected) == 7 and sorted(expected, key=symbols.get) == expected
    command = ["profile", "-i", profile(build, "counts"), "--format=order", "--order=startup",
               "--binary=guided", "-o", "-"]
    assert "give --order=startup the capture" in coretrail(*command, status=1).stderr
