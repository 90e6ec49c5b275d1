"""Fixtures that every test may use."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


class Program:
    """Runs one program and asserts its exit status; `status=None` accepts any."""

    def __init__(self, path, home):
        self.path = Path(path)
        # A private HOME keeps the user's build-id cache and perf settings out of the tests.
        self.environment = {**os.environ, "HOME": str(home), "DEBUGINFOD_URLS": ""}

    def __call__(self, *arguments, status=0, env=None, binary=False, **options):
        decoding = {} if binary else {"text": True, "errors": "surrogateescape"}
        result = subprocess.run([self.path, *map(str, arguments)], capture_output=True, timeout=600,
                                env={**self.environment, **(env or {})}, **decoding, **options)
        assert status is None or result.returncode == status, result.stderr
        return result


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("CORETRAIL_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def coretrail(build, tmp_path_factory):
    return Program(build / "coretrail", tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def corpus():
    folder = Path(os.environ.get("CORETRAIL_CORPUS", ROOT.parent / "shared" / "corpus"))
    if not folder.is_dir():
        pytest.skip("the reference captures are absent; CORETRAIL_CORPUS names their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def perf(tmp_path_factory):
    """perf 7.2 or later, the reference for text layout."""
    path = shutil.which(os.environ.get("PERF", "perf"))
    if path:
        program = Program(path, tmp_path_factory.mktemp("home"))
        version = program("--version", status=None).stdout.split()[2:3]
        if version and [int(part) for part in version[0].split(".")[:2]] >= [7, 2]:
            return program
    pytest.skip("needs perf 7.2 or later; PERF names it")
