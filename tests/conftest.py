"""Fixtures that every test may use."""
import contextlib
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from tracegen import assemble as assembler
from tracegen import emulate as emulator
from tracegen.capture import Capture

ROOT = Path(__file__).resolve().parent.parent


class Program:
    """Runs one program and asserts its exit status; `status=None` accepts any."""

    def __init__(self, path, home):
        self.path = Path(path)
        # A private HOME keeps the user's build-id cache and perf settings out of the tests.
        self.environment = {**os.environ, "HOME": str(home), "DEBUGINFOD_URLS": ""}

    def __call__(self, *arguments, status=0, env=None, binary=False, stdout=subprocess.PIPE, **options):
        decoding = {} if binary else {"text": True, "errors": "surrogateescape"}
        result = subprocess.run([self.path, *map(str, arguments)], stdout=stdout, stderr=subprocess.PIPE,
                                timeout=600, env={**self.environment, **(env or {})}, **decoding, **options)
        assert status is None or result.returncode == status, result.stderr
        return result

    @contextlib.contextmanager
    def stream(self, *arguments):
        """The lines of an output that is too large to hold."""
        with subprocess.Popen([self.path, *map(str, arguments)], stdout=subprocess.PIPE, text=True,
                              env=self.environment) as process:
            yield process.stdout
        assert process.returncode == 0


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("CORETRAIL_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def coretrail(build, tmp_path_factory):
    return Program(os.environ.get("CORETRAIL_PROGRAM", build / "coretrail"), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def corpus():
    folder = Path(os.environ.get("CORETRAIL_CORPUS", ROOT.parent / "shared" / "corpus"))
    if not folder.is_dir():
        pytest.skip("the reference captures are absent; CORETRAIL_CORPUS names their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def perf(build, tmp_path_factory):
    """perf 7.2 or later, the reference for text layout."""
    path = shutil.which(os.environ.get("PERF", build / "perf" / "perf"))
    if path:
        program = Program(path, tmp_path_factory.mktemp("home"))
        version = program("--version", status=None).stdout.split()[2:3]
        if version and [int(part) for part in version[0].split(".")[:2]] >= [7, 2]:
            return program
    pytest.skip("needs perf 7.2 or later; make test fetches it, or PERF names it")


@pytest.fixture(scope="session")
def emulated(corpus):
    """emulated(NAME) is a Capture of the corpus, with its truth."""
    return lambda name: Capture(corpus / "emulated" / name, corpus / "emulated" / "debug")


@pytest.fixture(scope="session")
def cross_compile(tmp_path_factory):
    """cross_compile(SOURCE, *FLAGS) is an AArch64 program, built with -O2 -g and then the flags."""
    @functools.cache
    def compile_once(source, *flags):
        source = ROOT / source
        program = tmp_path_factory.mktemp("program") / source.stem
        compiler = "aarch64-linux-gnu-gcc" if source.suffix in (".c", ".S") else "aarch64-linux-gnu-g++"
        subprocess.run([compiler, "-O2", "-g", "-o", program, source, *flags], check=True)
        return program
    return compile_once


@pytest.fixture(scope="session")
def run_emulated(build, tmp_path_factory):
    """run_emulated(PROGRAM, *ARGUMENTS) is a Run under the emulator, with its output and load addresses."""
    return functools.cache(
        lambda *command: emulator.run_program(build, tmp_path_factory.mktemp("run") / "log", command))


@pytest.fixture(scope="session")
def record(build, tmp_path_factory):
    """record(*RUNS, shape=NAME, **CHANGES) is a Capture with a process for each run. Do not modify it."""
    @functools.cache
    def record_once(*runs, shape="thread-ete", **changes):
        return emulator.write_capture(build, tmp_path_factory.mktemp("capture"), runs,
                                      emulator.SHAPES[shape].but(**changes))
    return record_once


@pytest.fixture(scope="session")
def workload(cross_compile):
    return cross_compile("tests/programs/workload.c")


@pytest.fixture(scope="session")
def captured(workload, run_emulated, record):
    """captured(SHAPE, **CHANGES) is a Capture of the workload: four threads where it has several CPUs."""
    def capture(shape="thread-ete", **changes):
        runs = [run_emulated(workload)]
        if emulator.SHAPES[shape].cpus > 1:
            runs.append(run_emulated(workload, 5, 2))
        return record(*runs, shape=shape, **changes)
    return capture


@pytest.fixture(scope="session")
def assemble(tmp_path_factory):
    """assemble(TEXT) is the Capture that the text of a .trace file describes, with its `labels`."""
    return lambda text: assembler.assemble(text, tmp_path_factory.mktemp("trace"))
