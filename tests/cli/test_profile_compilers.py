"""The whole loop: compile, capture under the emulator, profile, rebuild with each consumer, and run."""
import re
import shutil

import pytest
from builds import PROGRAMS, Build, compile_program, normalised, through_profgen
from profiles import read_gcc, read_llvm, tool
from tracegen.capture import Capture

LANGUAGES = ["c", "cpp"]
NAMES = {
    "c": {"drive": "drive", "common": "common", "rare": "rare"},
    "cpp": {"drive": "_ZN5steps5driveEj", "common": "_ZNK5steps6Common5applyEj",
            "rare": "_ZNK5steps4Rare5applyEj"},
}


def check_known_counts(language, entries, counts, calls):
    """Compares with the source's comments."""
    names = NAMES[language]
    assert [entries[names[name]] for name in ("drive", "common", "rare")] == [1, 18000, 2000]
    assert {chain[-1]: count for chain, count in calls.items() if chain[0] == names["drive"]} == {
        names["common"]: 18000, names["rare"]: 2000}
    checked = 0
    for number, line in enumerate((PROGRAMS / f"guided.{language}").read_text().splitlines()):
        if found := re.match(r"\w.*?(?:(\w+)::)?(\w+)\(\w* ?\w*\)( const)?$", line):
            declared, pattern = number, f"{found[1] or ''}\\d*{found[2]}"
        if found := re.search(r"/\* runs (\d+)", line):
            assert max(count for chain, count in counts.items()
                       if re.search(pattern,
                                    chain[-2]) and chain[-1] == number - declared) == int(found[1]), line
            checked += 1
    assert checked == 7


def check_against_profgen(profile, build, binary=None):
    ours = profile(build, "llvm", binary)
    assert normalised(ours) == normalised(through_profgen(profile, build, binary))
    return read_llvm(ours.read_text())


@pytest.mark.parametrize("language, flags", [
    ("c", ""), ("cpp", ""), ("c", "-fuse-ld=lld-19"), ("c", "-no-pie -fuse-ld=lld-19 -gdwarf-4"),
    ("c", "-fuse-ld=lld-19 -flto"), ("c", "-gsplit-dwarf"), ("c", "-gline-tables-only -gz")])
def test_llvm_equals_llvm_profgen(built, profile, language, flags):
    check_known_counts(language, *check_against_profgen(profile, built("clang", language, *flags.split())))


def test_a_shared_library_is_entered_from_outside(profile, run_emulated, record, tmp_path):
    library, program = tmp_path / "libguided.so", tmp_path / "launcher"
    compile_program("clang", "c", library, "-shared", "-fPIC", "-fuse-ld=lld-19")
    tool("aarch64-linux-gnu-gcc", "-o", program, library)
    run = run_emulated(program)
    entries, counts, calls = check_against_profgen(profile, Build(program, run, record(run)), library)
    check_known_counts("c", entries, counts, calls)
    assert entries["main"] == 1


@pytest.mark.parametrize("language", LANGUAGES)
def test_clang_applies_the_profile(built, profile, run_emulated, language, tmp_path):
    build, rebuilt = built("clang", language), tmp_path / "rebuilt"
    remarks = compile_program("clang", language, rebuilt, f"-fprofile-sample-use={profile(build, 'llvm')}",
                              "-Rpass=pgo-icall-prom|sample-profile", "-Rpass-analysis=sample-profile")
    assert "Applied 17500 samples from profile" in remarks
    assert f"Promote indirect call to {NAMES[language]['common']} with count 18000 out of 20000" in remarks
    assert run_emulated(rebuilt).output == build.run.output


@pytest.mark.parametrize("language, flags", [("c", ""), ("cpp", ""), ("c", "-no-pie -gdwarf-4")])
def test_gcc_applies_the_profile(built, profile, run_emulated, language, flags, tmp_path):
    build, rebuilt = built("gcc", language, *flags.split()), tmp_path / "rebuilt"
    afdo, dump = profile(build, "gcc"), tmp_path / "dump"
    check_known_counts(language, *read_gcc(afdo.read_bytes()))
    compile_program("gcc", language, rebuilt, f"-fauto-profile={afdo}",
                    f"-fdump-ipa-afdo-details-blocks={dump}")
    assert re.search(r"count:? 17500\b", dump.read_text())
    assert re.search(r"Indirect call -> direct call .*=> (common|apply)", dump.read_text())
    assert run_emulated(rebuilt).output == build.run.output


def test_gcc_counts_the_lines_of_a_lambda_from_its_start(built, profile):
    _, counts, _ = read_gcc(profile(built("gcc", "cpp"), "gcc").read_bytes())
    assert max(count for chain, count in counts.items() if chain[-2:] == ("operator()", 0)) > 300


@pytest.mark.parametrize("compiler, language, flags", [("gcc", "c", ""), ("clang", "cpp", ""),
                                                       ("clang", "c", "-fuse-ld=lld-19")])
def test_bolt_removes_taken_branches(built, profile, run_emulated, record, compiler, language, flags,
                                     tmp_path):
    build, optimised = built(compiler, language, *flags.split()), tmp_path / "optimised"
    report = tool("llvm-bolt-19", build.program, "-pa", "-p", profile(build, "bolt"), "-o", optimised,
                  "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions")
    # BOLT has no functions for the PLT and the start-up code, which run a few times.
    assert int(re.search(r"traces mismatching disassembled function contents: (\d+)", report)[1]) < 100
    run = run_emulated(optimised)
    assert run.output == build.run.output
    assert record(run).edges().total() <= build.capture.edges().total() - 15000


def test_create_gcov_reads_autofdo(built, profile, tmp_path):
    build, afdo = built("gcc", "c", "-no-pie", "-gdwarf-4"), tmp_path / "their.afdo"
    tool("create_gcov", f"--binary={build.program}", "--profiler=text",
         f"--profile={profile(build, 'autofdo')}",
         f"--gcov={afdo}", "--gcov_version=2")
    assert "common:18000" in tool("dump_gcov", "--gcov_version=2", afdo)


def test_create_gcov_reads_injected_samples(built, coretrail, tmp_path):
    build, samples, afdo = built("gcc", "c", "-no-pie", "-gdwarf-4"), tmp_path / "samples", tmp_path / "afdo"
    coretrail(*build.capture.command("inject", "--itrace=i100il16", "--strip", "-o", samples))
    tool("create_gcov", f"--binary={build.program}", f"--profile={samples}", f"--gcov={afdo}",
         "--gcov_version=2")
    assert re.search(r"common:[1-9]", tool("dump_gcov", "--gcov_version=2", afdo))


@pytest.fixture
def stripped(built, run_emulated, record, tmp_path):
    program = tmp_path / "stripped"
    tool("aarch64-linux-gnu-strip", "-o", program, built("clang", "c").program)
    run = run_emulated(program)
    return Build(program, run, record(run))


@pytest.mark.parametrize("format", ["llvm", "gcc"])
def test_no_debug_information_fails(coretrail, stripped, format, tmp_path):
    for choice in (["--binary", "stripped"], []):
        command = stripped.capture.command("profile", f"--format={format}", *choice, "-o", tmp_path / "out")
        assert re.search("no debug information.* -g", coretrail(*command, status=1).stderr)
        assert not (tmp_path / "out").exists()


def test_debug_information_may_be_elsewhere(coretrail, built, stripped, profile, tmp_path):
    build = built("clang", "c")
    expected = profile(build, "llvm").read_text()
    assert profile(stripped, "llvm", build.program).read_text() == expected
    cache = shutil.copytree(stripped.capture.cache, tmp_path / "cache")
    entry = next(file for file in cache.rglob("elf") if file.read_bytes() == stripped.program.read_bytes())
    tool("aarch64-linux-gnu-objcopy", "--only-keep-debug", build.program, entry.with_name("debug"))
    separate = Build(stripped.program, stripped.run, Capture(stripped.capture.folder, cache))
    assert profile(separate, "llvm", "stripped").read_text() == expected


def test_a_folder_has_each_binary_that_can_be_profiled(coretrail, built, profile, tmp_path):
    build, counts = built("clang", "c"), tmp_path / "counts"
    coretrail(*build.capture.command("profile", "--format=counts", "-o", counts))
    command = ["--buildid-dir", build.capture.cache, "profile", "-i", counts, "--format=llvm", "-o",
               tmp_path / "out"]
    coretrail(*command, "--strict", status=1)
    assert re.search(r"left out: \S*libc.so.6 has no debug information", coretrail(*command).stderr)
    assert {file.name: file.read_text() for file in (tmp_path / "out").iterdir()} == {
        "guided.prof": profile(build, "llvm").read_text()}
