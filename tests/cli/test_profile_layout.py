"""Propeller's files, function order and BOLT's input, consumed by the real tools."""
import json
import re
from collections import Counter

import pytest
from builds import LLD
from profiles import per_instruction, read_bolt, tool
from tracegen.elf import Elf

MAPPED = (LLD, "-ffunction-sections", "-fbasic-block-address-map")


def clusters(folder):
    """The blocks of each function, by its first name."""
    text = (folder / "cc_profile.txt").read_text()
    assert re.fullmatch(r"v1\n(f( \S+)+\nc 0( \d+)*\n)+", text)
    return {names.split()[0]: list(map(int, ids.split()))
            for names, ids in re.findall(r"f (.*)\nc (.*)", text)}


def propelled(folder):
    return (f"-fbasic-block-sections=list={folder}/cc_profile.txt",
            f"-Wl,--symbol-ordering-file={folder}/ld_profile.txt")


def executed(build):
    """How often the emulator ran each of the program's own addresses."""
    bias, runs = build.run.bias(build.program), Counter()
    for (_, start, end), count in build.capture.blocks().items():
        runs[start - bias, end - 4 - bias] += count
    return per_instruction(runs)


def test_the_hot_blocks_are_those_that_the_emulator_ran(built, profile):
    build = built("clang", "cpp", *MAPPED)
    listing = json.loads(tool("llvm-readobj-19", "--bb-addr-map", "--elf-output-style=JSON", build.program))
    ran, symbols, expected = executed(build), Elf(build.program).symbols(), {}
    for function in (each["Function"] for each in listing[0]["BBAddrMap"]):
        if function["At"] in ran:
            expected[function["At"]] = sorted(block["ID"] for part in function["BB Ranges"] for block in part[
                "BB Entries"] if part["Base Address"] + block["Offset"] in ran)
    found = clusters(profile(build, "propeller"))
    assert len(found) > 3 and {symbols[name]: sorted(ids) for name, ids in found.items()} == expected


@pytest.mark.parametrize("compiler, source", [("clang", "c"), ("clang-23", "cpp")])
def test_propeller_removes_taken_branches(built, profile, compiler, source):
    build = built(compiler, source, *MAPPED)
    folder = profile(build, "propeller")
    first = clusters(folder)
    rebuilt = built(compiler, source, *MAPPED, *propelled(folder))
    assert rebuilt.run.output == build.run.output
    assert rebuilt.capture.edges().total() <= build.capture.edges().total() - 15000
    names, symbols = (folder / "ld_profile.txt").read_text().split(), Elf(rebuilt.program).symbols()
    # The C library's start-up code has no section for each function.
    names = [name for name in names if name.removesuffix(".cold") in first]
    assert any(name.endswith(".cold") for name in names) and names == sorted(names, key=symbols.get)
    # Its functions now have several ranges, and their blocks keep their IDs. One that has become empty
    # cannot be told from the block after it.
    before, after = ({(name, block) for name, blocks in each.items() for block in blocks}
                     for each in (first, clusters(profile(rebuilt, "propeller"))))
    assert before <= after and len(after - before) <= (source == "cpp")


@pytest.mark.parametrize("compiler, options",
                         [("clang", "-pgo-analysis-map=func-entry-count,bb-freq,br-prob"),
                          ("clang-23", "-pgo-analysis-map=all -emit-bb-hash")])
def test_optional_parts_of_the_map_change_nothing(built, profile, compiler, options):
    plain = clusters(profile(built(compiler, "c", *MAPPED), "propeller"))
    flags = (word for option in options.split() for word in ("-mllvm", option))
    assert clusters(profile(built(compiler, "c", *MAPPED, *flags), "propeller")) == plain


def test_propeller_says_what_it_lacks(coretrail, built, tmp_path):
    def fails(build, *arguments, status=1):
        stderr = coretrail(*build.capture.command("profile", "--format=propeller", * arguments),
                           status=status).stderr
        assert not (tmp_path / "out").exists()
        return stderr
    assert "-fbasic-block-address-map" in fails(built("clang", "c"), "-o", tmp_path / "out")
    build, copy = built("clang", "c", *MAPPED), tmp_path / "copy"
    assert "two files" in fails(build, "-o", "-", status=2)
    for data, message in ((b"\6\0\0", "version 6"), (b"\2\0\0", "damaged")):
        (tmp_path / "map").write_bytes(data)
        tool("llvm-objcopy-19", f"--update-section=.llvm_bb_addr_map={tmp_path}/map", build.program, copy)
        assert message in fails(build, "--binary", copy, "-o", tmp_path / "out")


def test_functions_of_one_name_are_left_alone(coretrail, built, tmp_path):
    (tmp_path / "other.c").write_text("__attribute__((used)) static int drive(int a) { return a; }")
    build = built("clang", "c", *MAPPED, str(tmp_path / "other.c"))
    result = coretrail(*build.capture.command("profile", "--format=propeller", "-o", tmp_path / "out"))
    assert "-funique-internal-linkage-names" in result.stderr
    assert set(clusters(tmp_path / "out")) == {"main", "common", "rare"}


def test_lld_follows_the_order_by_heat(built, profile):
    build = built("clang", "contexts.c", *MAPPED)
    order = profile(build, "order")
    names = order.read_text().split()
    assert {"main", "work", "odd", "even", "tail", "leaf", "descend"} <= set(names) and "never" not in names
    assert names[:5] == ["main", "work", "odd", "leaf", "even"]
    symbols = Elf(built("clang", "contexts.c", * MAPPED,
                        f"-Wl,--symbol-ordering-file={order}").program).symbols()
    own = [name for name in names if name in ("main", "work", "odd", "even", "tail", "leaf", "descend")]
    assert own == sorted(own, key=symbols.get) != sorted(own, key=Elf(build.program).symbols().get)


def test_bolt_refuses_no_runs_of_an_interpreter(coretrail, built, profile, run_emulated, tmp_path):
    build = built("clang", "switch.c", "-mllvm", "-aarch64-min-jump-table-entries=4")
    # Without the binary at hand, every run is written as one.
    counts, plain = profile(build, "counts"), tmp_path / "plain"
    moved = build.program.rename(tmp_path / "moved")
    coretrail("profile", "-i", counts, "--format=bolt", "--binary=guided", "-o", plain)
    moved.rename(build.program)

    def optimised(data):
        report = tool("llvm-bolt-19", build.program, "-pa", "-p", data, "-o", tmp_path / "out",
                      "-reorder-blocks=ext-tsp")
        return float(re.search(r"mismatching disassembled function contents: \d+ \((.*)%", report)[1])

    ours = profile(build, "bolt")
    assert optimised(plain) > 50 and optimised(ours) == 0
    assert run_emulated(tmp_path / "out").output == build.run.output
    # With the fall-throughs, the branches into each block add up to how often it ran.
    arrivals = Counter()
    for (source, target), count in read_bolt(ours.read_text())[1].items():
        arrivals[target] += count
    hot = {target: count for target, count in arrivals.items() if count > 100}
    assert len(hot) > 7 and hot == {target: executed(build)[target] for target in hot}
