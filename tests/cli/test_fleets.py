"""Counts from many machines: shards, several releases and binaries, old files, and the Slurm recipe."""
import contextlib
import getpass
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from builds import LLD, PROBES, PROGRAMS, normalised
from profiles import counts_file, read_gcc, read_lists, read_llvm, tool
from tracegen.elf import Elf

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def parts(coretrail, captured, tmp_path_factory):
    """A folder with one capture's counts as 1-1, 1-2, 2-2, 1-3 and so on, and another's as other-2-2."""
    folder = tmp_path_factory.mktemp("parts")
    for name in ("1-1", "1-2", "2-2", "1-3", "3-3", "other-2-2"):
        capture = captured("retstack" if name.startswith("other") else "thread-ete")
        coretrail(*capture.command("profile", "--format=counts", f"--shard={name[-3]}/{name[-1]}", "-o",
                                   folder / name))
    return folder


@pytest.mark.parametrize("names, message", [("1-2 2-2 1-2", "shard 1/2 of capture"), (
    "1-2 3-3", "shards 1/2 and 3/3"), ("1-1 2-2", "shards 1/1 and 2/2")])
def test_overlapping_shards_are_refused(coretrail, parts, names, message):
    result = coretrail("merge", "-o", "-", *names.split(), cwd=parts, status=1)
    assert message in result.stderr and not result.stdout


def test_a_capture_that_counts_twice_is_pointed_out(coretrail, parts):
    assert b"is counted 2 times" in coretrail("merge", "-o", "-", "1-1", "1-1", cwd=parts, binary=True).stderr


@pytest.mark.parametrize("names, missing", [("1-3 3-3", "2/3"), ("1-2 other-2-2", "/2")])
def test_a_profile_needs_every_shard(coretrail, parts, names, missing, tmp_path):
    coretrail("merge", "-o", tmp_path / "sum", *names.split(), cwd=parts)
    command = ["profile", "-i", tmp_path / "sum", "--format=bolt", "-o", tmp_path / "out"]
    assert re.search(rf"{missing} of capture \w+ is missing", coretrail(*command, status=1).stderr)
    assert not (tmp_path / "out").exists()
    coretrail(*command, "--allow-missing-shards")


def test_a_copy_is_the_same_capture(coretrail, captured, parts, tmp_path):
    coretrail(*captured().command("archive", "-o", tmp_path / "copy.tar"))
    coretrail("profile", "-i", tmp_path / "copy.tar", "--format=counts", "--shard=2/2", "-o", tmp_path / "2")
    merged = coretrail("merge", "-o", "-", parts / "1-2", tmp_path / "2", binary=True).stdout
    assert merged == (parts / "1-1").read_bytes()


def test_info_and_buildid_list_read_counts(coretrail, captured, workload, parts, tmp_path):
    coretrail("merge", "-o", tmp_path / "sum", "1-3", "3-3", cwd=parts)
    info = coretrail("info", "-i", tmp_path / "sum").stdout
    assert re.search(r"\n  (\w{16}) shard 1/3\n  \1 shard 3/3\n", info)
    assert f"found    {workload} {Elf(workload).build_id.hex()}" in info
    whole = coretrail("info", "-i", parts / "1-1").stdout
    assert sum(map(int, re.findall(r"(\d+) instructions", whole))) == sum(captured().instructions().values())
    listed = coretrail("buildid-list", "-i", parts / "1-1").stdout
    assert listed == coretrail(*captured().command("buildid-list")).stdout
    assert "is a counts file" in coretrail("script", "-i", parts / "1-1", status=1).stderr


@pytest.mark.parametrize("arguments", ["-n --sort dso,symbol", "--sort srcline --dsos workload",
                                       "-b --sort symbol_from", "--annotate main"])
def test_a_report_of_counts_is_that_of_the_capture(coretrail, captured, parts, arguments):
    ours = coretrail("report", "-q", "-i", parts / "1-1", *arguments.split()).stdout
    theirs = coretrail(*captured().command("report", "-q", *arguments.split())).stdout
    # Counts keep only one end of a branch between binaries.
    assert len(ours.splitlines()) > 10 and ours == re.sub(r"\S+ in libc.so.6", "elsewhere", theirs)


def test_a_report_of_counts_says_what_they_lack(coretrail, parts):
    result = coretrail("report", "-i", parts / "1-2")
    assert re.search(r"# Overhead +Shared Object +Symbol", result.stdout) and "1 shards" in result.stderr
    coretrail("report", "-i", parts / "1-2", "--strict", status=1)
    for arguments in ("--sort comm", "--tid 1", "--children", "--itrace=i1", "--weight=calls"):
        assert "a counts file" in coretrail("report", "-i", parts / "1-1", *arguments.split(),
                                            status=1).stderr


def test_version_1_still_opens(coretrail, tmp_path):
    """The stored file is of the capture beside it, as the first release counted it."""
    old, demo = Path(__file__).with_name("version-1.counts"), ROOT / "examples" / "demo"
    assert old.read_bytes()[8] == 1
    coretrail("merge", "-o", tmp_path / "new", old)
    for format in ("bolt", "autofdo", "llvm"):
        command = ["profile", "--symfs", demo, f"--format={format}", "--binary=huffman", "-o", "-"]
        sources = (old, tmp_path / "new", old.with_suffix(".data"))
        assert len({coretrail(*command, "-i", source).stdout for source in sources}) == 1


def test_autofdo_has_file_offsets(coretrail, built, profile, tmp_path):
    build = built("clang", "c", "-fuse-ld=lld-19")
    code = Elf(build.program).code()[0]
    assert code.address != code.offset
    runs = read_lists(profile(build, "llvm-ranges").read_text())[0]
    expected = {tuple(address - code.address + code.offset for address in run): count
                for run, count in runs.items()}
    assert read_lists(profile(build, "autofdo").read_text())[0] == expected
    # A counts file knows the offsets without the binary.
    counts, hidden = profile(build, "counts"), build.program.rename(tmp_path / "hidden")
    output = coretrail("profile", "-i", counts, "--format=autofdo", "--binary=guided", "-o", "-",
                       status=None).stdout
    hidden.rename(build.program)
    assert read_lists(output)[0] == expected


def test_binary_repeats(coretrail, built, profile, tmp_path):
    build = built("clang", "c")
    both = ["--binary=libc.so.6", "--binary=guided"]
    coretrail(*build.capture.command("profile", "--format=bolt", *both, "-o", tmp_path / "out"))
    assert sorted(os.listdir(tmp_path / "out")) == ["guided.preagg", "libc.so.6.preagg"]
    assert (tmp_path / "out/guided.preagg").read_text() == profile(build, "bolt").read_text()
    coretrail(*build.capture.command("profile", "--format=bolt", *both, "-o", "-"), status=2)
    result = coretrail(*build.capture.command("profile", "--format=llvm", *both, "-o", "-"), status=1)
    assert "libc.so.6 has no debug information" in result.stderr
    files = [(name, b"", {(0, 4): 1}, {}) for name in (b"/a", b"/b", b"/c")]
    assert coretrail("merge", "-o", "-", "--binary=c", "--binary=a", "-", input=counts_file(files),
                     binary=True).stdout == counts_file(files[::2])


def of_releases(coretrail, releases, *arguments, **options):
    inputs = [word for each in releases for word in ("-i", each.capture.data)]
    return coretrail("profile", *inputs, *arguments, **options)


def test_releases_add_up_as_in_llvm_profdata(coretrail, built, profile, tmp_path):
    releases = [built("clang", "c"), built("clang", "c", "-O1")]
    singles = [profile(each, "llvm").rename(tmp_path / str(index)) for index, each in enumerate(releases)]
    expected = tool("llvm-profdata-19", "merge", "--sample", "--text", *singles, "-o", "-")
    for format, choice in (("llvm", ["--binary=guided"]),
                           ("llvm-binary", [f"--binary={each.program}" for each in releases])):
        of_releases(coretrail, releases, f"--format={format}", *choice, "-o", tmp_path / "sum")
        assert normalised(tmp_path / "sum") == expected
    assert read_llvm(expected)[0]["rare"] == 4000
    one = of_releases(coretrail, releases, "--format=llvm", f"--binary={releases[0].program}", "-o", "-")
    assert one.stdout == singles[0].read_text() and "other builds of guided ran too" in one.stderr
    of_releases(coretrail, releases, "--format=llvm", *choice, "-o", f"{tmp_path}/apart/")
    assert len(os.listdir(tmp_path / "apart")) == 2


def test_releases_add_up_for_gcc(coretrail, built, tmp_path):
    releases = [built("gcc", "c"), built("gcc", "c", "-no-pie", "-gdwarf-4")]
    of_releases(coretrail, releases, "--format=gcc", "--binary=guided", "-o", tmp_path / "sum")
    entries, _, calls = read_gcc((tmp_path / "sum").read_bytes())
    assert entries["rare"] == 4000 and sorted(calls.values()) == [4000, 36000]


def test_probes_of_a_changed_function_do_not_mix(coretrail, built, tmp_path):
    changed = tmp_path / "guided.c"
    changed.write_text((PROGRAMS / "guided.c").read_text().replace(
        "    return value ^", "    if (sink == 7)\n        sink = 0;\n    return value ^"))
    releases = [built("clang", changed, *PROBES, LLD), built("clang", "c", *PROBES)]
    result = of_releases(coretrail, releases, "--format=llvm",
                         *(f"--binary={each.program}" for each in releases), "-o", "-")
    assert re.search(r"^common:\d+:36000$", result.stdout, re.MULTILINE)
    assert "left out: 1 function" in result.stderr
    assert re.search(r"^rare:\d+:2000\n 1: 2000\n 2: 0\n", result.stdout, re.MULTILINE)
    mixed = of_releases(coretrail, [releases[1], built("clang", "c")], "--format=llvm", "--binary=guided",
                        "-o", "-", status=1)
    assert "cannot hold both" in mixed.stderr


SLURM = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 State=IDLE
PartitionName=all Nodes=localhost Default=YES
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def slurm(tmp_path_factory):
    """The environment for a cluster of one node, which listens on loopback and has a key of its own."""
    daemons = {name: shutil.which(name, path="/usr/sbin") for name in ("munged", "slurmctld", "slurmd")}
    if not all(daemons.values()):
        pytest.skip("needs slurm-wlm")
    folder = tmp_path_factory.mktemp("slurm")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [each.getsockname()[1] for each in (first, second)]
    (folder / "slurm.conf").write_text(SLURM.format(folder=folder, ports=ports, user=getpass.getuser()))
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(128))
    environment = {"SLURM_CONF": str(folder / "slurm.conf")}
    with contextlib.ExitStack() as running:
        def start(name, *arguments):
            process = running.enter_context(subprocess.Popen([daemons[name], *arguments], env=environment,
                                                             cwd=folder))
            running.callback(process.terminate)
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", f"--key-file={folder}/key",
              f"--pid-file={folder}/munged.pid", f"--seed-file={folder}/seed")
        wait_until((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        yield environment


def test_the_recipe_for_slurm(coretrail, captured, workload, slurm, tmp_path):
    recipe = re.search(r"```sh\n(job=\$\(sbatch .*?)```", (ROOT / "docs" / "profiles.md").read_text(),
                       re.DOTALL)[1]
    capture = captured("system-wide")
    for name, target in {"perf.data": capture.data, ".debug": capture.cache, "app": workload}.items():
        (tmp_path / name).symlink_to(target)
    tool("sh", "-ec", recipe, cwd=tmp_path, timeout=120, env={**coretrail.environment, **slurm, "HOME": str(
        tmp_path), "PATH": f"{coretrail.path.resolve().parent}:{os.environ['PATH']}"})
    wait_until((tmp_path / "app.prof").exists)
    whole = coretrail(*capture.command("profile", "--format=llvm", "--binary", workload, "-o", "-")).stdout
    assert (tmp_path / "app.prof").read_text() == whole
