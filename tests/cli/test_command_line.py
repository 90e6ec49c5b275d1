"""What all commands share: options, help, man pages and completion."""
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import time

import pytest


@pytest.fixture(scope="module")
def commands(coretrail):
    names = coretrail("help", "--list").stdout.split()
    assert {"stat", "script", "profile"} <= set(names)
    return names


def options_in_help(coretrail, command):
    return re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", coretrail(command, "--help").stdout, re.M)


def test_version(coretrail, tmp_path):
    version = re.fullmatch(r"coretrail (\d+\.\d+\.\d+)\n", coretrail("--version").stdout)[1]
    (tmp_path / "perf").symlink_to(coretrail.path.resolve())
    assert subprocess.check_output([tmp_path / "perf", "version"], text=True) == \
        f"perf version 7.2 (coretrail {version})\n"


@pytest.mark.parametrize("spelling", [
    "--itrace=b --fields ip -G", "--itr=b --fields=ip --hide", "--itrace=b -GFip", "--itrace=b -fG -F ip --",
    "--itrace=b -F comm --ns --no-ns --itrace=b -F ip -j1",
    "--itrace=b -F ip --demangle --inline --jobs 0x2"])
def test_spellings_agree(coretrail, captured, spelling):
    capture = captured()
    expected = coretrail(*capture.command("script", "--itrace=b", "-F", "ip")).stdout
    assert expected and coretrail(*capture.command("script", *spelling.split())).stdout == expected


@pytest.mark.parametrize("arguments, message", [
    ("bogus", "unknown command 'bogus'"),
    ("record", "use Linux perf"),
    ("--bogus stat", "unknown option --bogus"),
    ("stat -Q", "unknown option -Q"),
    ("stat perf.data", "name an input with -i"),
    ("stat -i a -i b", "reads one input"),
    ("stat -j", "--jobs needs a value"),
    ("stat -j -1", "whole number"),
    ("stat -j 99999999999", "too large"),
    ("stat --json=yes", "takes no value"),
    ("stat --raw-image a", "need --raw-protocol"),
    ("script --show", "could be"),
    ("script --stitch-lbr", "perf script's option --stitch-lbr is not supported"),
    ("script -g python", "perf script's option -g is not supported"),
    ("script -d", "perf script's option -d is not supported"),
    ("script --dlfilter=mine.so", "--dlfilter is not supported"),
    ("script --insn-trace=hex", "raw or disasm"),
    ("script --no-itrace --itrace=b", "--no-itrace excludes"),
    ("script --call-trace --no-itrace", "--no-itrace excludes"),
    ("report --itrace --no-itrace", "--no-itrace excludes"),
    ("script --max-stack 0", "from 1 up"),
    ("export --format=chrome --max-calls=0", "from 1 up"),
    ("help bogus", "unknown command"),
])
def test_wrong_usage(coretrail, arguments, message):
    result = coretrail(*arguments.split(), status=2)
    assert message in result.stderr and "--help" in result.stderr and not result.stdout


def test_arguments_cannot_drive_the_terminal(coretrail):
    assert "\x1b" not in coretrail("stat", "--\x1b[2J", status=2).stderr


def test_default_input(coretrail, captured, tmp_path):
    capture = captured()
    assert "perf.data" in coretrail("stat", status=1, cwd=tmp_path).stderr
    assert coretrail("stat", "--buildid-dir", capture.cache, cwd=capture.folder).stdout


def test_stat(coretrail, captured):
    capture = captured("system-wide")
    totals = json.loads(coretrail(*capture.command("stat", "--json")).stdout)
    assert totals["instructions"] == sum(capture.instructions().values())
    assert totals["gaps"] == totals["missing_binaries"] == sum(totals["gaps_by_cause"].values()) == 0
    assert f" {totals['instructions']:,}  instructions\n" in coretrail(*capture.command("stat")).stdout


def test_every_example_parses(coretrail, commands):
    for command in commands:
        examples = re.findall(r"^  coretrail (.*)", coretrail(command, "--help").stdout, re.M)
        assert examples, command
        for example in examples:
            coretrail(*shlex.split(re.split(" [|>] ", example)[0]), "--help")


@pytest.mark.parametrize("command", ["script", "report", "inject", "buildid-list"])
def test_every_perf_option_is_taken_or_refused_by_name(coretrail, perf, tmp_path, command):
    flags = re.findall(r"^    (?:(-\w),|   ) (--[\w-]+)", perf(command, "-h", status=None).stderr, re.M)
    assert len(flags) > 5
    for flag in {flag for pair in flags for flag in pair if flag}:
        assert "unknown option" not in coretrail(command, flag, status=None, cwd=tmp_path).stderr


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_man_pages_hold_every_option(coretrail, commands):
    for command in [None, *commands]:
        page = coretrail("help", "--man", *filter(None, [command])).stdout
        result = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n"], input=page,
                                text=True,
                                capture_output=True, check=True)
        assert not result.stderr and "EXAMPLES" in result.stdout
        for word in options_in_help(coretrail, command) if command else commands:
            assert word in result.stdout


@pytest.mark.parametrize("words, expected", [
    ("scr", "script"), ("--buildid-dir stat scr", "script"),
    ("script --call-", "--call-trace --call-ret-trace"),
    ("stat --raw-framing t", "tpiu"), ("script --insn-trace =", "raw disasm"),
    ("export --format = sv", "svg"),
    ("script -i s", "")])
def test_bash_completion(coretrail, words, expected):
    script = coretrail("help", "--bash").stdout + 'COMP_WORDS=(coretrail "$@"); COMP_CWORD=$#; _coretrail\n'
    script += 'echo "${COMPREPLY[*]}"'
    assert subprocess.check_output(["bash", "-c", script, "-", *words.split()], text=True).strip() == expected


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh_completion(coretrail, tmp_path):
    (tmp_path / "_coretrail").write_text(coretrail("help", "--zsh").stdout)
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -uD'
        zpty -w shell 'coretrail() { print -r "got:$*:"; }'
        zpty -w shell $'coretrail scr\t--call-r\t--raw-fr\tt\t'
        zpty -w shell exit
        zpty -r shell"""
    output = subprocess.check_output(["zsh", "-fc", script], text=True, cwd=tmp_path, timeout=300)
    assert "got:script --call-ret-trace --raw-framing=tpiu:" in output


def test_progress_shows_on_a_terminal_and_is_erased(coretrail, captured):
    capture = captured(repeat=20, record_bytes=1 << 14)
    terminal, follower = pty.openpty()
    with subprocess.Popen([coretrail.path, *capture.command("script", "--itrace=b")], stdout=subprocess.PIPE,
                          stderr=follower) as process:
        os.close(follower)
        process.stdout.read(1 << 22)
        time.sleep(0.6)  # makes it a long run, as its output is held up
        while process.stdout.read(1 << 20):
            pass
    assert re.fullmatch(rb"(\x1b\[K\d+ of \d+ MB \(\d+%\)\r)+\r\x1b\[K", os.read(terminal, 1 << 16))
    os.close(terminal)


def test_symfs(coretrail, assemble):
    capture = assemble("code app store=symfs\n function main\n  b main\ntrace\n start main\n atoms E\n")
    stat = "stat", "-i", capture.data
    coretrail(*stat, "--symfs", f"{capture.folder}/symfs,hierarchy")
    coretrail(*stat, "--symfs", f"{capture.folder}/binaries,flat")
    for option in "--symfs", "--buildid-dir":
        assert f"check {option}" in coretrail(*stat, option, capture.folder / "typo", status=1).stderr
