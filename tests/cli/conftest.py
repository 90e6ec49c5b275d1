"""Fixtures for the tests of profiles."""
import functools
import os
from pathlib import Path

import pytest
from builds import Build, compile_program


@pytest.fixture(scope="session")
def compiler_named(build):
    """The name of a compiler as compile_program takes it. The newest clang may be absent."""
    def find(name):
        if name != "clang-23":
            return name
        path = Path(os.environ.get("CORETRAIL_CLANG", build / "clang/bin/clang-23")).absolute()
        if not path.exists():
            pytest.skip("needs clang 23; run tools/fetch-clang build/clang, or name it in CORETRAIL_CLANG")
        return str(path)
    return find


@pytest.fixture(scope="session")
def built(tmp_path_factory, run_emulated, record, compiler_named):
    """built(COMPILER, SOURCE, *FLAGS) is a Build, whose program is always called "guided"."""
    @functools.cache
    def build(compiler, source, *flags):
        program = tmp_path_factory.mktemp("guided") / "guided"
        compile_program(compiler_named(compiler), source, program, *flags)
        run = run_emulated(program)
        return Build(program, run, record(run))
    return build


@pytest.fixture
def profile(coretrail, tmp_path):
    """profile(BUILD, FORMAT) is the path of its profile."""
    def write(build, format, binary=None, options=()):
        output = tmp_path / f"profile.{format}"
        coretrail(*build.capture.command("profile", f"--format={format}", "--binary", binary or build.program,
                                         "-o", output, *options))
        return output
    return write
