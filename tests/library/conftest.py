import importlib
import os
import re
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def packages(build, tmp_path_factory):
    """The folder that the Python package has been installed in."""
    if re.search(r"^CORETRAIL_SANITIZE:STRING=.", (build / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("Python cannot load a library with sanitizers")
    if "CORETRAIL_PROGRAM" in os.environ:
        pytest.skip("the program under test is not this build's")
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, capture_output=True)
    return next(prefix.glob("lib/python3*/site-packages"))


@pytest.fixture(scope="session")
def ct(packages):
    sys.path.append(str(packages))
    return importlib.import_module("coretrail")
