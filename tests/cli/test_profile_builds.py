"""Every style of build gives llvm-profgen's profile, and the files of split DWARF are found or missed aloud.

`make test-builds` runs the whole matrix.
"""
import os
import re
import shutil
from pathlib import Path

import pytest
from builds import LLD, PROGRAMS, Build, compile_program, normalised, through_profgen
from profiles import read_llvm, tool

SPLIT, SECTIONS = "-gsplit-dwarf", "-ffunction-sections -Wl,--gc-sections -DUNUSED"
FLOW_SENSITIVE = "-mllvm -enable-fs-discriminator -mllvm -improved-fs-discriminator"
CLANG_STYLES = {
    "plain": "",
    "dwarf-3": "-gdwarf-3",
    "dwarf-4": f"-gdwarf-4 -no-pie {LLD}",
    "dwarf-64": f"-gdwarf64 {LLD}",
    "line-tables": "-gline-tables-only",
    "type-units": "-fdebug-types-section",
    "zlib": "-gz=zlib",
    "zstd": f"-gz=zstd {LLD}",
    "split": SPLIT,
    "split-4": f"{SPLIT} -gdwarf-4",
    "split-single": f"{SPLIT}=single",
    "split-inlining": f"{SPLIT} -fsplit-dwarf-inlining",
    "split-zstd": f"{SPLIT} -gz=zstd {LLD}",
    "split-thin-lto": f"{SPLIT} -flto=thin {LLD}",
    "package": SPLIT,
    "package-4": f"{SPLIT} -gdwarf-4 -fdebug-types-section",
    "discarded": SECTIONS,
    "discarded-4": f"{SECTIONS} -gdwarf-4",
    "discarded-lld": f"{SECTIONS} {LLD}",
    "lto": f"-flto {LLD} -DDISTINCT_NAMES",
    "thin-lto": f"-flto=thin {LLD}",
    "unique-names": "-funique-internal-linkage-names",
    "block-sections": f"-Xclang -fbasic-block-sections=all {LLD}",
    "flow-sensitive": FLOW_SENSITIVE,
    "size": "-Os",
    "static": "-static -O3",
}
RUST_STYLES = {
    "plain": "",
    "dwarf-5": "-Cdwarf-version=5",
    "lto": "-Clto=fat -Ccodegen-units=1",
    "line-tables": "-Cdebuginfo=1",
    "split": "-Csplit-debuginfo=unpacked",
    "package": "-Csplit-debuginfo=packed",
    "package-5": "-Csplit-debuginfo=packed -Cdwarf-version=5",
}
MATRIX = [*((language, style) for language in ("c", "cpp") for style in CLANG_STYLES),
          *(("rust", style) for style in RUST_STYLES)]
# clang does not offer this for AArch64, and the C++ program that it makes when forced never ends.
MATRIX.remove(("cpp", "block-sections"))
QUICK = [("c", style) for style in ("discarded", "flow-sensitive", "package-4", "block-sections")]
# A function of each program, and how often it is called.
CALLED = {"c": ("crowded", 300), "cpp": ("_ZN5steps5driveEj", 1), "rust": ("other", 300)}


def pack(program):
    tool("llvm-dwp-19", "-e", program, "-o", f"{program}.dwp", cwd=program.parent)
    for file in program.parent.glob("*.dwo"):
        file.unlink()


def compile_styles(program, *flags, compiler="clang"):
    compile_program(compiler, "styles.c", program, PROGRAMS / "styles_other.c", *flags)


def compile_rust(program, style, profile):
    guided = [f"-Zprofile-sample-use={profile}", "-Cllvm-args=-split-machine-functions"] if profile else []
    tool(os.environ.get("CORETRAIL_RUSTC", "rustc"), "--target=aarch64-unknown-linux-gnu", "-O", "-g",
         "-Clinker=aarch64-linux-gnu-gcc", "-Zdebug-info-for-profiling", *RUST_STYLES[style].split(), *guided,
         "-o", program, PROGRAMS / "styles.rs", cwd=program.parent,
         env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    if profile:
        # That index leaves out the start of a split function, and llvm-profgen believes it. We never read it.
        tool("aarch64-linux-gnu-objcopy", "--remove-section=.debug_aranges", program)


def compile_style(program, language, style, profile, *more):
    program.parent.mkdir()
    if language == "rust":
        return compile_rust(program, style, profile)
    flags = [*CLANG_STYLES[style].split(), *more]
    if profile:
        flags += [f"-fprofile-sample-use={profile}"]
        flags += ["-fsplit-machine-functions"] * (style != "block-sections")
    if style == "split-single":
        # clang deletes the objects, which have the DWARF, if it links as well.
        sources = ["styles.c", "styles_other.c"] if language == "c" else ["guided.cpp"]
        for source in sources:
            compile_program("clang", source, program.parent / f"{source}.o", "-c", "-w", *flags)
        tool("aarch64-linux-gnu-g++", "-o", program, *program.parent.glob("*.o"))
    elif language == "c":
        compile_styles(program, *flags)
    else:
        compile_program("clang", "cpp", program, *flags)
    if style.startswith("package"):
        pack(program)


def strip(program):
    tool("aarch64-linux-gnu-objcopy", "--only-keep-debug", program, f"{program}.debug")
    tool("aarch64-linux-gnu-objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)


def without_discarded(profile, program):
    """llvm-profgen takes calls from other binaries, whose address is 0, for those of a discarded function."""
    linked = tool("llvm-nm-19", "--just-symbol-name", program).split()
    return re.sub(r"^(\S+):0:0\n( .*\n)*", lambda found: found[0] if found[1] in linked else "", profile,
                  flags=re.MULTILINE)


@pytest.fixture
def counted(coretrail, run_emulated, record):
    """counted(PROGRAM) is its Build, and a command that profiles it with no build-id cache to use."""
    def count(program):
        run, counts = run_emulated(program), program.parent.parent / f"{program.parent.name}.counts"
        build = Build(program, run, record(run))
        coretrail(*build.capture.command("profile", "--format=counts", "-o", counts))
        return build, ["profile", "-i", counts, "--format=llvm", "-o", "-"]
    return count


@pytest.mark.parametrize("language, style", MATRIX if os.environ.get("CORETRAIL_ALL_BUILDS") else QUICK)
def test_two_rounds_equal_llvm_profgen(coretrail, counted, profile, language, style, tmp_path):
    earlier, outputs = None, set()
    for name in ("first", "second"):
        program = tmp_path / name / "app"
        compile_style(program, language, style, earlier)
        build, command = counted(program)
        outputs.add(build.run.output)
        theirs = normalised(through_profgen(profile, build))
        if (language, style) in [("c", "discarded"), ("c", "discarded-4")]:
            # llvm-profgen gives counts to the function that GNU ld left at address 0, so it gets a twin.
            assert "unused:" in theirs
            twin = tmp_path / f"{name}-twin" / "app"
            compile_style(twin, language, style, earlier, "-UUNUSED")
            theirs = normalised(through_profgen(profile, counted(twin)[0]))
        earlier = profile(build, "llvm").rename(tmp_path / f"{name}.prof")
        assert normalised(earlier) == without_discarded(theirs, program)
        assert any(function.startswith(CALLED[language][0]) and entries == CALLED[language][1]
                   for function, entries in read_llvm(earlier.read_text())[0].items())
        if language == "c" and name == "second" and style != "size":
            assert re.search(r"(main|crowded)\.(cold|__part)", tool("llvm-nm-19", program))
        strip(program)
        assert coretrail(*command, "--binary", program).stdout == earlier.read_text()
    assert len(outputs) == 1


def test_a_split_function_needs_no_symbols_for_its_entry(coretrail, counted, tmp_path):
    program = tmp_path / "build" / "app"
    compile_style(program, "c", "block-sections", None)
    _, command = counted(program)
    tool("llvm-objcopy-19", "--strip-all", "--keep-section=.debug*", "--wildcard", program)
    assert read_llvm(coretrail(*command, "--binary", program).stdout)[0]["other"] == 300


def test_static_functions_of_one_name_keep_their_entries_under_lto(coretrail, counted, tmp_path):
    """llvm-profgen finds only 300, because one has the symbol helper.N."""
    program = tmp_path / "build" / "app"
    compile_style(program, "c", "lto", None, "-UDISTINCT_NAMES")
    assert read_llvm(coretrail(*counted(program)[1], "--binary", program).stdout)[0]["helper"] == 600


def test_threads_that_read_ahead_change_nothing(coretrail, run_emulated, record, tmp_path):
    calls = [f"f{number}();" for number in range(600)]
    (tmp_path / "many.c").write_text("volatile int sink;\n" + "".join(
        f"void {call[:-1]} {{ sink = sink * 3 + 1; sink = sink / 7; }}\n" for call in calls) +
        f"int main(void) {{ {' '.join(calls)} }}\n")
    compile_program("clang", tmp_path / "many.c", tmp_path / "app", "-O0", "-w", SPLIT, "-ffunction-sections")
    capture = record(run_emulated(tmp_path / "app"))
    for command, entered in ((["profile", "--format=llvm", "--binary=app"], r"^f\d+:\d+:1$"),
                             (["export", "--format=lcov"], r"^FNDA:1,f\d+$")):
        one, many = (coretrail(*capture.command(*command, "-o", "-", jobs)).stdout for jobs in ("-j1", "-j4"))
        assert one == many and len(re.findall(entered, many, re.MULTILINE)) == 600


def test_the_summary_names_code_without_lines(coretrail, counted, tmp_path):
    program = tmp_path / "build" / "app"
    program.parent.mkdir()
    compile_program("clang", "styles_other.c", program.parent / "other.o", "-c", "-g0", "-w")
    compile_program("clang", "styles.c", program, "other.o")
    build, command = counted(program)
    said = coretrail(*command, "--binary", program).stderr
    found = re.search(r"app: ([\d.]+)% of its own instructions have source lines; "
                      r"the hottest code without is other \(([\d.]+)%\)", said)
    report = coretrail(*build.capture.command("report", "--stdio", "--sort=symbol", "-n", "--dsos=app"))
    ran = [(name, int(count)) for count, name in re.findall(r"(\d+) +\[\.\] (\S+)", report.stdout)]
    total, by_name = sum(count for _, count in ran), dict(ran)
    assert float(found[2]) == by_name["other"] * 1000 // total / 10
    assert by_name["crowded"] / total < float(found[1]) / 100 < 1 - by_name["other"] / total
    assert not coretrail(*command, "--binary", program, "-q").stderr


def compile_object(root, source):
    tool("clang-19", "--target=aarch64-linux-gnu", "-O2", "-g", SPLIT, "-fdebug-compilation-dir=.",
         f"-fdebug-prefix-map={source.parent}=.", "-c", "-o", f"objects/{source.stem}.o", source, cwd=root)


@pytest.fixture(scope="module")
def split_original(coretrail, run_emulated, record, tmp_path_factory):
    """Its .dwo files are named from a folder called ".", and are in `objects` beside `bin`."""
    root = tmp_path_factory.mktemp("split") / "tree"
    for folder in ("objects", "bin"):
        (root / folder).mkdir(parents=True)
    for name in ("styles", "styles_other"):
        compile_object(root, PROGRAMS / f"{name}.c")
    tool("aarch64-linux-gnu-gcc", "-o", "bin/app", "objects/styles.o", "objects/styles_other.o", cwd=root)
    capture = record(run_emulated(root / "bin/app"))
    expected = coretrail(*capture.command("profile", "--format=llvm", "--binary=app", "-o", "-")).stdout
    assert read_llvm(expected)[0] == {"main": 1, "helper": 600, "crowded": 300, "other": 300}
    return root.rename(root.with_name("moved")), capture, expected


@pytest.fixture
def split(coretrail, split_original, tmp_path):
    """A copy of that tree, a runner of commands on it, and the right profile."""
    original, capture, expected = split_original
    root = Path(shutil.copytree(original, tmp_path / "tree"))

    def run(name="profile", *options, given=(), status=0):
        options = options or ["--format=llvm", "--binary", root / "bin/app", "-o", "-"]
        return coretrail(*capture.command(name, *options), "--with-binary", root / "bin/app", *given,
                         status=status)
    return root, run, expected


def test_dwo_files_are_found_wherever_the_build_goes(split, tmp_path):
    root, run, expected = split
    assert run().stdout == expected
    (root / "objects/styles.dwo").rename(root / "bin/styles.dwo")
    elsewhere = (root / "objects/styles_other.dwo").rename(tmp_path / "styles_other.dwo")
    assert run(given=["--with-binary", elsewhere]).stdout == expected


def test_a_missing_or_stale_dwo_is_named(split, tmp_path):
    root, run, _ = split
    dwo = root / "objects/styles_other.dwo"
    dwo.unlink()
    for command in ([], ["profile", "--format=gcc", "-o", tmp_path / "out"],
                    ["export", "--format=lcov", "-o", "-"]):
        assert re.search("objects/styles_other.dwo, which was not found", run(*command, status=1).stderr)
    assert not (tmp_path / "out").exists()
    for command in (["archive", "-o", tmp_path / "tar"], ["export", "--format=folded", "-o", "-"]):
        assert "styles_other.dwo" in run(*command).stderr
        assert "styles_other.dwo" in run(*command, "--strict", status=1).stderr
    # The second edit leaves clang's ID for the unit as it was.
    for edit in ("complain", "protest"), ("(value << 7)", "(value << 7) / 77"):
        (tmp_path / "styles_other.c").write_text((PROGRAMS / "styles_other.c").read_text().replace(*edit))
        compile_object(root, tmp_path / "styles_other.c")
        assert f"{dwo} is from another build" in run(status=1).stderr


@pytest.mark.parametrize("packed", [False, True])
def test_an_archive_carries_split_dwarf(coretrail, split, packed, tmp_path):
    root, run, expected = split
    if packed:
        tool("llvm-dwp-19", "-o", "bin/app.dwp", "objects/styles.dwo", "objects/styles_other.dwo", cwd=root)
        shutil.rmtree(root / "objects")
    run("archive", "-o", tmp_path / "capture.tar", "--strict")
    shutil.rmtree(root)
    command = ["profile", "-i", tmp_path / "capture.tar", "--format=llvm", "--binary=app", "-o", "-"]
    assert coretrail(*command).stdout == expected


def test_damaged_dwarf_is_refused(split):
    root, run, _ = split
    lines = root / "lines"
    tool("llvm-objcopy-19", f"--dump-section=.debug_line={lines}", root / "bin/app")
    lines.write_bytes(lines.read_bytes()[:-20])
    tool("llvm-objcopy-19", f"--update-section=.debug_line={lines}", root / "bin/app")
    assert re.search(r"\.debug_line section of \S+/app is damaged", run(status=1).stderr)
