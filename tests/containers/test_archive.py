"""An archive stands for a capture and its binaries."""
import shutil
import stat
import subprocess
import tarfile

import pytest
from tracegen.perffile import PerfFile

CODE = """
code app {}
    function main
    b.ne main
    b main
trace
    start main
    atoms E N E
"""
COMMANDS = ["stat", "dump", "dump --ranges", "buildid-list", "script --itrace=i500ig4l4 -F +srcline",
            "report --stdio", "inject --itrace=i500il4", "profile --format=counts -o -",
            "export --format=folded -o -"]


@pytest.fixture(scope="module")
def bundle(coretrail, small, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "trace.tar"
    coretrail(*small().command("archive", "--strict", "-o", path))
    return path


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_opens_it(coretrail, small, bundle, command):
    name, *options = command.split()
    expected = coretrail(*small().command(name, *options), binary=True).stdout
    assert coretrail(name, *options, "--strict", "-i", bundle, binary=True).stdout == expected != b""


def test_unpacked_it_is_an_input_and_a_build_id_cache(coretrail, small, bundle, tmp_path):
    subprocess.run(["tar", "-xf", bundle, "-C", tmp_path], check=True)
    expected = coretrail(*small().command("stat")).stdout
    assert coretrail("stat", "--strict", "-i", tmp_path).stdout == expected
    assert coretrail("--buildid-dir", tmp_path, "stat", "--strict", "-i", small().data).stdout == expected


def test_packed_again_by_tar(coretrail, small, bundle, tmp_path):
    subprocess.run(["tar", "-xf", bundle, "-C", tmp_path], check=True)
    with bundle.with_name("again.tar").open("wb") as file:
        subprocess.run(["tar", "-c", "."], cwd=tmp_path, stdout=file, check=True)
    assert coretrail("stat", "--strict", "-i", file.name).stdout == coretrail(*small().command("stat")).stdout


def test_an_archive_of_an_archive_is_the_same(coretrail, bundle):
    assert coretrail("archive", "-i", bundle, "-o", "-", binary=True).stdout == bundle.read_bytes()


@pytest.mark.parametrize("settings, options", [
    ("record core=Cortex-A53", ""), ("record pipe", ""),
    ("", f"no-build-id store=symfs path=/{'long/' * 30}app")], ids=["snapshot", "pipe", "no build ID"])
def test_other_captures(coretrail, assemble, tmp_path, settings, options):
    capture = assemble(settings + CODE.format(options))
    coretrail(*capture.command("archive", "--symfs", capture.folder / "symfs", "-o", tmp_path / "a.tar"))
    shutil.rmtree(capture.folder)
    assert len(coretrail("dump", "--ranges", "--strict", "-i", tmp_path / "a.tar").stdout.splitlines()) == 3


def test_a_directory(coretrail, small, tmp_path):
    folder = PerfFile.read(small().data).save_as_directory(tmp_path / "recording", 2)
    coretrail("--buildid-dir", small().cache, "archive", "-i", folder, "-o", tmp_path / "a.tar")
    assert coretrail("stat", "-i", tmp_path / "a.tar").stdout == coretrail(*small().command("stat")).stdout


def test_a_separate_debug_file_goes_along(coretrail, assemble, tmp_path):
    capture = assemble(CODE.format(""))
    elf, = capture.cache.rglob("elf")
    subprocess.run(["aarch64-linux-gnu-objcopy", "--only-keep-debug", elf, elf.with_name("debug")],
                   check=True)
    subprocess.run(["aarch64-linux-gnu-strip", elf], check=True)
    coretrail(*capture.command("archive", "-o", tmp_path / "a.tar"))
    assert "main" in coretrail("script", "-i", tmp_path / "a.tar", "--itrace=i1i", "-F", "ip,sym").stdout


def test_a_missing_binary_is_named(coretrail, assemble, tmp_path):
    capture = assemble(CODE.format("store=nowhere"))
    assert "/opt/app" in coretrail(*capture.command("archive", "-o", tmp_path / "a.tar")).stderr
    coretrail(*capture.command("archive", "--strict", "-o", tmp_path / "strict.tar"), status=1)
    assert not (tmp_path / "strict.tar").exists()


def test_no_member_leads_outside(coretrail, assemble, tmp_path):
    capture = assemble(CODE.format("no-build-id store=nowhere path=/../binaries/app"))
    (capture.folder / "symfs").mkdir()
    result = coretrail(*capture.command("archive", "--symfs", capture.folder / "symfs", "-o", tmp_path / "a"))
    with tarfile.open(tmp_path / "a") as archive:
        assert archive.getnames() == ["perf.data", ".coretrail-index"]
    assert "cannot go into the archive" in result.stderr


def test_a_snapshot_whose_memory_is_elsewhere(coretrail, assemble, tmp_path):
    folder = assemble("record core=Cortex-A53" + CODE.format("")).folder
    shutil.move(folder / "memory0.bin", tmp_path)
    core = folder / "cpu0.ini"
    core.write_text(core.read_text().replace("memory0.bin", str(tmp_path / "memory0.bin")))
    assert "move it inside" in coretrail("archive", "-i", folder, "-o", tmp_path / "a", status=1).stderr


def test_members_are_no_more_readable_than_the_capture(coretrail, assemble, tmp_path):
    capture = assemble(CODE.format(""))
    capture.data.chmod(0o600)
    coretrail(*capture.command("archive", "-o", tmp_path / "a"))
    with tarfile.open(tmp_path / "a") as archive:
        assert {member.mode for member in archive} == {0o600}
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600
