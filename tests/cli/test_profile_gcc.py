"""Each version of GCC's format, read by the GCC that it is for."""
import os
import re
import shutil
from pathlib import Path

import pytest
from builds import PROGRAMS, Build
from profiles import read_gcc, tool

CLONING = ["-fipa-cp-clone", "--param=ipa-cp-eval-threshold=1"]


@pytest.fixture
def compile_with(build, run_emulated, tmp_path):
    """compile_with(MAJOR, SOURCE, NAME, *FLAGS) is a program's path and its run."""
    def compile_program(major, source, name, *flags):
        compiler = f"aarch64-linux-gnu-gcc-{major}"
        if major > 12:
            compiler = Path(os.environ.get(f"CORETRAIL_GCC_{major}", build / f"gcc-{major}/gcc")).absolute()
        if not shutil.which(compiler):
            pytest.skip(f"needs GCC {major} for AArch64, named in CORETRAIL_GCC_{major}; see docs/testing.md")
        tool(compiler, "-O2", "-g", "-c", "-o", f"{name}.o", PROGRAMS / source, *flags, cwd=tmp_path)
        tool("aarch64-linux-gnu-gcc", "-o", name, f"{name}.o", cwd=tmp_path)
        return tmp_path / name, run_emulated(tmp_path / name)
    return compile_program


@pytest.mark.parametrize("major, version", [(11, 1), (12, 2), (15, 2), (16, 3)])
def test_gcc_reads_the_version_that_it_gets(compile_with, record, profile, major, version, tmp_path):
    program, run = compile_with(major, "copied.c", "app", *CLONING)
    afdo, dump = profile(Build(program, run, record(run)), "gcc"), tmp_path / "dump"
    entries, counts, _ = read_gcc(afdo.read_bytes(), version)
    assert len(re.findall(r"cloned\.constprop", tool("aarch64-linux-gnu-nm", program))) == 2
    assert entries["cloned"] == counts["cloned", 2] == 3200

    _, rerun = compile_with(major, "copied.c", "rebuilt", f"-fauto-profile={afdo}", "-Werror",
                            f"-fdump-ipa-afdo-details-blocks={dump}")
    assert rerun.output == run.output
    assert re.search(r"count:? 3200\b", dump.read_text())
    if major >= 13:
        # Only discriminators tell the two arms of CHOOSE apart.
        assert {"100", "1500"} <= set(re.findall(r"count:? (\d+)", dump.read_text()))


def test_another_gcc_can_be_chosen(coretrail, built, profile):
    build = built("gcc", "c")
    usual = read_gcc(profile(build, "gcc").read_bytes())
    for major, version in (9, 1), (11, 1), (15, 2), (16, 3), (20, 3):
        afdo = profile(build, "gcc", options=[f"--gcc-version={major}"])
        assert read_gcc(afdo.read_bytes(), version) == usual
    for options in ["--format=gcc", "--gcc-version=3"], ["--format=llvm", "--gcc-version=16"]:
        command = build.capture.command("profile", *options, "-o", "out")
        assert "major version" in coretrail(*command, status=2).stderr
