"""Each allocation and each system call fails in turn. A run gives the whole answer, or that cause."""
import errno
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

DEMO = Path(__file__).resolve().parents[2] / "examples/demo"
PROGRAM = """\
record per-cpu kernel context-ids timestamps sample-period=100
thread 100 app
code vmlinux kind=kernel at=0xffff800080000000
    function service
    site: b service
        ret
    __start___jump_table: .long site - ., service - .
        .quad 0
    __stop___jump_table:
code driver kind=module at=0xffff800078000000
    function vector
        bl service
        eret
code library at=0x7f0000 store=symfs
    function _ZN4shop4workEi
        ret
code absent at=0x900000 store=nowhere
    function lost
        ret
code app
    function main
    again: bl local
        blr x0
    back: b.ne again
        blr x1
    function local
        ret
trace cpu=0
    start main cid=100
    timestamp 10
    atoms E E
    address again+4
    atoms E
    address _ZN4shop4workEi
    atoms E
    address back
    timestamp 20
    exception irq back
    enter vector el=1 cid=100
    atoms E E
    address vector+4
    atoms E
    enter back el=0 cid=100
    atoms N E
    address lost
    atoms E
    address main
    atoms E
    timestamp 30
sample main time=40
"""
SNAPSHOT = "record framed core=Cortex-A53\ncode app\n  main: b main\ntrace\n  start main\n  atoms EE\n"
# The archive has the same capture, with its binaries. Only the demo has DWARF.
READ_AND_WRITE = [
    "stat -j2 {perf}",
    "stat -j1 -i snapshot",
    "info {archive}",
    "archive {perf} -o out",
    "inject {perf} --itrace=i3il -o out",
    "profile -j1 -i demo.counts --symfs {demos} --format=llvm --binary=huffman -o out",
    "merge counts more.counts -o out",
    "export -j1 {demo} --format=lcov -o out",
]
# These make no other kind of system call.
COMMANDS = READ_AND_WRITE + [
    "dump {perf}",
    "script -j2 {perf} --itrace=bi3ig4l4 -F +addr,+flags",
    "report -j1 {archive} --children",
    "report -j1 {perf} --sort dso,symbol -S main",
    "profile -j2 {perf} --format=counts -o out",
    "profile -j1 -i stacks.data {places} --format=bolt --binary=app -o out",
    "profile -j1 {perf} --format=order --binary=app -o out",
    "export -j1 {perf} --format=pprof -o out",
    "export -j1 {perf} --format=chrome -o out",
    "calls -j2 {perf}",
    "calls -j1 {perf} -S local --json",
    "last -j1 {perf}",
    "diff -j1 {places} perf.data perf.data --within main -o out",
    "replay -j1 {demo}",
]
REQUESTS = "? vCont? vCont;c vFile:pread:1,fff,0 qXfer:libraries:read::0,fff Z0,1,4 c bs g bc".split()
ERRORS = {"openat": errno.EMFILE, "memfd_create": errno.EMFILE, "mmap": errno.ENOMEM, "mremap": errno.ENOMEM,
          "mprotect": errno.ENOMEM, "clone": errno.EAGAIN, "clone3": errno.EAGAIN,
          "write": errno.ENOSPC}
# With sound arguments these cannot fail. brk has no error number, and fails as an allocation does.
INFALLIBLE = re.compile(r"brk|exit|futex|rt_sig|get[a-z]*id|uname|umask|clock_|set_robust_list|rseq")


@pytest.fixture(scope="module")
def allocator(build):
    path = build.resolve() / "tests/faults/libfailing_malloc.so"
    if not path.exists() or "CORETRAIL_PROGRAM" in os.environ:
        pytest.skip("faults are injected only into the native build without sanitizers")
    return path


@pytest.fixture(scope="module")
def inputs(allocator, coretrail, assemble):
    """A folder with each kind of input, and the options that stand for them."""
    capture = assemble(PROGRAM)
    places = f"--buildid-dir {capture.cache} --symfs {capture.folder / 'symfs'}"
    for command in ("archive -o archive.tar", "profile --format=counts -o counts",
                    "inject --itrace=i3il --strip -o stacks.data",
                    "profile -i stacks.data --format=counts -o more.counts"):
        coretrail(*command.split(), *places.split(), cwd=capture.folder)
    demo = f"-i {DEMO / 'perf.data'} --symfs {DEMO}"
    coretrail(*f"profile {demo} --format=counts -o demo.counts".split(), cwd=capture.folder)
    shutil.copytree(assemble(SNAPSHOT).data, capture.folder / "snapshot")
    return capture.folder, {"places": places, "perf": f"-i perf.data {places}", "archive": "-i archive.tar",
                            "demo": demo, "demos": DEMO}


class Trial:
    """Runs one command many times, and keeps what went wrong."""

    def __init__(self, coretrail, inputs, command):
        self.folder, options = inputs
        self.command = [coretrail.path.resolve(), *command.format(**options).split()]
        self.requests = "".join(f"${text}#00" for text in REQUESTS if "replay" in command).encode()
        self.environment, self.faults, self.refusals = coretrail.environment, {}, 0
        self.status, self.answer = self.run()
        assert self.status == 0 and any(self.answer[:2]), self.answer

    def run(self, *prefix, **environment):
        result = subprocess.run([*prefix, *self.command], cwd=self.folder, capture_output=True, timeout=120,
                                env={**self.environment, **environment}, input=self.requests)
        file = self.folder / "out"
        written = file.read_bytes() if file.exists() else None
        file.unlink(missing_ok=True)
        output = re.sub(rb"/coretrail-\w{6}(/.*?)#..", rb"\1", result.stdout)  # replay's temporary folder
        return result.returncode, (output, written, result.stderr.decode(errors="replace"))

    def check(self, name, cause, *prefix, **environment):
        status, (output, written, messages) = self.run(*prefix, **environment)
        last = messages.splitlines()[-1:]
        if status == 1 and written is None and re.search(cause, "".join(last)):
            self.refusals += 1
        elif (status, (output, written, messages)) != (0, self.answer):
            self.faults[name] = (status, "same output" if (output, written) == self.answer[:2] else "", last)

    def verdict(self):
        assert not self.faults, "\n".join(f"{name}: {fault}" for name, fault in self.faults.items())
        assert self.refusals


@pytest.mark.parametrize("command", COMMANDS)
def test_each_allocation_fails(coretrail, inputs, allocator, tmp_path, command):
    trial = Trial(coretrail, inputs, command)
    trial.run(LD_PRELOAD=allocator, COUNT_FILE=tmp_path / "count")
    for number in range(1, int((tmp_path / "count").read_text()) + 1):
        trial.check(number, f"out of memory|{os.strerror(errno.ENOMEM)}", LD_PRELOAD=allocator,
                    FAIL_ALLOCATION=str(number))
    trial.verdict()


def system_calls(log):
    """The name, the number among that thread's calls of it, and the line, once the program is loaded."""
    counts, is_loaded = Counter(), False
    for line in log.read_text().splitlines():
        if match := re.match(r"(\d+) +(\w+)\(", line):
            counts[match.groups()] += 1
            if is_loaded:
                yield match[2], counts[match.groups()], line
            is_loaded |= match[2] == "munmap"  # of the loader's cache


@pytest.mark.parametrize("command", READ_AND_WRITE)
def test_each_system_call_fails(coretrail, inputs, tmp_path, command):
    trial = Trial(coretrail, inputs, command)
    if trial.run("strace", "-f", "-o", tmp_path / "log")[0]:
        pytest.skip("strace may not trace here")
    calls = {(name, number): line for name, number, line in system_calls(tmp_path / "log")}
    for (name, number), line in calls.items():
        if INFALLIBLE.match(name) or "write(2," in line:
            continue
        error = ERRORS.get(name, errno.EIO)
        cause = os.strerror(error) + ("|out of memory" if error == errno.ENOMEM else "")
        trial.check(line, cause, "strace", "-f", "--seccomp-bpf", "-o", "/dev/null", f"--trace={name}",
                    f"--inject={name}:error={errno.errorcode[error]}:when={number}")
    trial.verdict()
