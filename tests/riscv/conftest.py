"""The firmware, the emulator and the truth about the test programs."""
import fcntl
import functools
import os
import shutil

import pytest

from . import emulator, truth


@pytest.fixture(scope="session")
def make(build):
    """Makes targets of riscv/ctr.mk, for one test process at a time."""
    if not (shutil.which("riscv64-linux-gnu-gcc") and shutil.which("qemu-riscv64")):
        pytest.skip("needs the packages gcc-riscv64-linux-gnu and qemu-user")
    (build / "ctr").mkdir(parents=True, exist_ok=True)

    def make_targets(*targets):
        with open(build / "ctr/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            emulator.make(build, "CTR_EXTRA_FLAGS=-Werror", *targets)
    return make_targets


@pytest.fixture(scope="session")
def qemu(build, make):
    make("ctr-qemu")
    return os.environ.get("CTR_QEMU", build / "qemu/qemu")


@pytest.fixture(scope="session")
def firmware(build, make):
    make("ctr-scenario")
    return build / "ctr/scenario.elf"


@pytest.fixture(scope="session")
def code(firmware):
    return truth.disassemble(firmware)


@pytest.fixture(scope="session")
def executions(firmware, code, tmp_path_factory):
    """By task ID."""
    folder = tmp_path_factory.mktemp("truth")
    return {tid: truth.Execution(firmware, code, name, folder)
            for tid, name in enumerate(["first", "second", "third"], 1)}


@pytest.fixture
def record(qemu, firmware, tmp_path):
    return functools.partial(emulator.run, qemu, firmware, tmp_path)
