"""A full disk, a closed pipe, Ctrl-C and a shrinking input leave no partial output and cause no crash."""
import contextlib
import os
import re
import resource
import select
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from tracegen.capture import Capture

WRITERS = ["script --itrace=b", "inject --itrace=i100il16", "profile --format=bolt --binary workload",
           "profile --format=counts", "export --format=svg", "archive"]
PRINTERS = ["script --itrace=b", "inject --itrace=i100il16 -o -", "dump", "dump --ranges", "stat", "info",
            "report",
            "buildid-list", "script --help"]


@pytest.fixture
def own_capture(captured, tmp_path):
    """A copy that may be changed, and whose text is far more than a pipe holds."""
    original = captured(repeat=20, record_bytes=1 << 14)
    folder = tmp_path / "capture"
    folder.mkdir()
    shutil.copy(original.data, folder)
    return Capture(folder, Path(shutil.copytree(original.cache, folder / "debug")))


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "result"


def start(coretrail, arguments, **options):
    return subprocess.Popen([coretrail.path, *arguments], env=coretrail.environment,
                            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})


@pytest.mark.parametrize("command", WRITERS)
def test_no_room_leaves_the_old_file(coretrail, captured, out, command):
    out.write_text("old")
    result = coretrail(*captured().command(*command.split(), "-o", out), status=1,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert "File too large" in result.stderr
    assert list(out.parent.iterdir()) == [out] and out.read_text() == "old"


@pytest.mark.parametrize("command", PRINTERS)
def test_full_standard_output(coretrail, captured, command):
    with open("/dev/full", "w") as full, start(coretrail, captured().command(*command.split()),
                                               stdout=full) as process:
        assert process.stderr.read().count(b"No space left") == 1
    assert process.returncode == 1


@pytest.mark.parametrize("command", PRINTERS)
def test_closed_pipe_ends_quietly(coretrail, captured, command):
    reader, writer = os.pipe()
    os.close(reader)
    with start(coretrail, captured().command(*command.split()), stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == b""
    assert process.returncode == 0


def has_file_open_in(process, folder):
    try:
        return any(os.readlink(link).startswith(f"{folder}/")
                   for link in Path(f"/proc/{process.pid}/fd").iterdir())
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing(coretrail, own_capture, out, number):
    arguments = own_capture.command("script", "--itrace=i1il1024", "-F", "ip", "-o", out)
    with start(coretrail, arguments,
               preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not has_file_open_in(process, out.parent):
            assert process.poll() is None
        process.send_signal(number)
    assert process.returncode == -number and not list(out.parent.iterdir())


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_long_run_shows_progress_and_erases_it(coretrail, own_capture, interrupt):
    screen, terminal = os.openpty()
    with start(coretrail, own_capture.command("script", "--itrace=b", "-j1"), stderr=terminal,
               preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        os.close(terminal)
        process.stdout.read(1)
        time.sleep(0.6)  # the full pipe holds the run up
        while not select.select([screen], [], [], 0)[0]:
            assert process.stdout.read(4096)
        if interrupt:
            process.send_signal(signal.SIGINT)
        process.communicate()
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while part := file.read(4096):
            shown += part
    assert re.fullmatch(rb"(\033\[K\d+ of \d+ MB \(\d+%\)\r)+\r\033\[K", shown)


@pytest.mark.parametrize("command", ["script --itrace=b", "dump", "inject --itrace=b"])
def test_shrinking_input(coretrail, own_capture, command):
    arguments = own_capture.command(*command.split(), "--jobs=1")
    with start(coretrail, arguments) as process:
        process.stdout.read(1)
        os.truncate(own_capture.data, 4096)
        messages = process.communicate()[1]
    assert process.returncode == 1 and b"shrank" in messages


def test_shrinking_binary(coretrail, own_capture):
    with start(coretrail, own_capture.command("script", "--insn-trace", "-j1")) as process:
        process.stdout.read(1)
        for binary in own_capture.cache.rglob("elf"):
            os.truncate(binary, 0)
        messages = process.communicate()[1]
    assert process.returncode == 1 and b"shrank" in messages


@pytest.mark.parametrize("command", WRITERS)
def test_output_is_no_more_readable_than_the_capture(coretrail, own_capture, out, command):
    brief = re.sub(r"--itrace=\S+", "--itrace=i9999", command).split()
    for mode in 0o644, 0o640, 0o600:
        own_capture.data.chmod(mode)
        coretrail(*own_capture.command(*brief, "-o", out), umask=0o022)
        assert stat.S_IMODE(out.stat().st_mode) == mode


@pytest.mark.parametrize("command", WRITERS)
def test_output_never_replaces_the_input(coretrail, own_capture, out, command):
    before = own_capture.data.read_bytes()
    out.symlink_to(own_capture.data)
    assert "is an input" in coretrail(*own_capture.command(*command.split(), "-o", out), status=2).stderr
    assert own_capture.data.read_bytes() == before


def test_output_never_replaces_a_binary(coretrail, own_capture, workload, out):
    out.write_bytes(workload.read_bytes())
    command = own_capture.command("export", "--format=folded", "-o", out)
    assert "is a binary" in coretrail(*command, status=2).stderr
    assert out.read_bytes() == workload.read_bytes()


@pytest.mark.parametrize("private", ["output", "folder", "binary"])
def test_what_else_makes_output_private(coretrail, own_capture, out, private):
    for path in own_capture.folder, *own_capture.folder.rglob("*"):
        path.chmod(0o755)
    command = "--buildid-dir", own_capture.cache, "archive", "-i", own_capture.folder, "-o", out
    coretrail(*command, umask=0o022)
    assert stat.S_IMODE(out.stat().st_mode) == 0o644
    binary = next(own_capture.cache.rglob("elf"))
    {"output": out, "folder": own_capture.folder, "binary": binary}[private].chmod(0o700)
    coretrail(*command, umask=0o022)
    assert stat.S_IMODE(out.stat().st_mode) == 0o600


@pytest.mark.parametrize("command", ["inject", "archive", "export --format=pprof", "profile --format=counts",
                                     "profile --format=gcc --binary workload"])
def test_only_text_goes_to_a_terminal(coretrail, captured, command):
    screen, terminal = os.openpty()
    with start(coretrail, captured().command(*command.split(), "-o", "-"), stdout=terminal) as process:
        os.close(terminal)
        with pytest.raises(OSError), open(screen, "rb", buffering=0) as shown:
            shown.read(1)
        assert b"not for a terminal" in process.communicate()[1] and process.returncode == 2
