"""Pseudo-probe profiles and LLVM's binary format, against llvm-profgen and clang."""
import re

import pytest
from builds import LLD, PROBES, compile_program, normalised, through_profgen
from profiles import tool

FLOW_SENSITIVE = ("-mllvm", "-enable-fs-discriminator")


def shown(profile):
    """Everything in a binary profile: its summary, counts and flags, and apart from those its symbol list."""
    show = ["llvm-profdata-19", "show", "--sample"]
    counts, symbols = tool(*show, "--show-prof-sym-list", profile).split("======== Dump profile symbol list")
    flags = re.findall(r"(\w+) - .*Flags: (.*)", tool(*show, "--show-sec-info-only", profile))
    return (counts, tool(*show, "--detailed-summary", profile), flags), set(symbols.split()[1:])


@pytest.mark.parametrize("compiler, source, flags", [("clang", "c", ()), ("clang", "cpp", (
    LLD, "-flto=thin")), ("clang-23", "cpp", ()), ("clang-23", "contexts.c", FLOW_SENSITIVE)], ids=str)
def test_probes_equal_llvm_profgen(built, profile, compiler, source, flags):
    build = built(compiler, source, *PROBES, *flags)
    ours = normalised(profile(build, "llvm"))
    assert ours == normalised(through_profgen(profile, build))
    assert re.search(r"^\S*(drive|work)\S*:\d+:1$", ours, re.MULTILINE) and "!CFGChecksum" in ours
    assert bool(re.search(r"^ \d+: \d+ \w+:\d+", ours, re.MULTILINE)) == (compiler == "clang-23")


@pytest.mark.parametrize("source, flags", [("cpp", ()), ("c", PROBES), ("c", FLOW_SENSITIVE)], ids=str)
def test_the_binary_format_equals_llvm_profgens(built, profile, source, flags):
    build = built("clang", source, *flags)
    ours, listed = shown(profile(build, "llvm-binary"))
    theirs, their_list = shown(through_profgen(profile, build, options=["--populate-profile-symbol-list"]))
    assert ours == theirs
    # llvm-profgen lists what DWARF describes. _start has none and ran, so it must not pass for cold.
    assert "main" in their_list and listed >= their_list and "_start" not in listed


@pytest.mark.parametrize("compiler, format", [("clang", "llvm"), ("clang-23", "llvm-binary")])
def test_clang_applies_probes(built, profile, compiler_named, run_emulated, compiler, format, tmp_path):
    build, rebuilt = built(compiler, "c", *PROBES), tmp_path / "rebuilt"
    remarks = compile_program(compiler_named(compiler),
                              "c", rebuilt, *PROBES, "-Rpass-analysis=sample-profile",
                              f"-fprofile-sample-use={profile(build, format)}")
    assert "Applied 17500 samples from profile (ProbeId=" in remarks and "warning" not in remarks
    assert run_emulated(rebuilt).output == build.run.output


def test_the_symbol_list_makes_what_never_ran_cold(built, profile, tmp_path):
    def cold_functions(format):
        compile_program("clang", "contexts.c", tmp_path / "out.s", "-S", "-ffunction-sections",
                        f"-fprofile-sample-use={profile(built('clang', 'contexts.c'), format)}")
        return re.findall(r"\.section\s+\.text\.unlikely\.(\w+)", (tmp_path / "out.s").read_text())
    assert "never" in cold_functions("llvm-binary") and "never" not in cold_functions("llvm")


def test_probes_need_symbols_and_no_debug_information(coretrail, built, profile, tmp_path):
    build, copy = built("clang", "c", *PROBES), tmp_path / "copy"
    expected = profile(build, "llvm").read_text()
    tool("llvm-objcopy-19", "--strip-debug", build.program, copy)
    assert profile(build, "llvm", copy).read_text() == expected
    (tmp_path / "cut").write_bytes(b"\1\2\3")
    tool("llvm-objcopy-19", f"--update-section=.pseudo_probe={tmp_path}/cut", build.program, copy)
    command = build.capture.command("profile", "--format=llvm", "--binary", copy, "-o", "-")
    assert "pseudo-probes of" in coretrail(*command, status=1).stderr


def test_probes_that_clang_misplaces_are_refused(coretrail, built, tmp_path):
    (tmp_path / "split").write_text("v1\nf drive\nc 0 1\n")
    build = built("clang", "c", *PROBES, LLD, f"-fbasic-block-sections=list={tmp_path}/split")
    command = build.capture.command("profile", "--format=llvm", "--binary", build.program, "-o", "-")
    assert "has split functions" in coretrail(*command, status=1).stderr
