"""Where binaries are looked for, and which are turned down."""
import functools
import http.server
import json
import os
import shutil
import struct
import subprocess
import threading

import pytest
from recording import LATER, THREAD, add_trace, branches, recording, sampled_symbols
from tracegen import perfdata
from tracegen.code import link
from tracegen.elf import Elf
from tracegen.perfdata import Origin

START = 0x400000
LOOP = {(START + 4, START)}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return link(tmp_path_factory.mktemp("right") / "app", "function main\nnop\nb main", "a64", START, {})


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return link(tmp_path_factory.mktemp("wrong") / "app", "function other\nb other", "a64", START, {})


def record_loop(folder, program, path="/opt/app", build_id=None):
    with recording(folder / "perf.data") as writer:
        if build_id != b"":
            writer.build_id(str(path), build_id or program.build_id)
        writer.mmap(THREAD, str(path), START, 0x1000, program.code()[0].offset)
        add_trace(writer, f"start {START}", "atoms EE")
        writer.sample(LATER, START)
    return folder / "perf.data"


def put(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)


@pytest.mark.parametrize("place, options", [
    ("cache/.build-id/{0}/{1}/elf", ["--buildid-dir", "cache"]),
    ("cache/.build-id/{0}/{1}", ["--buildid-dir", "cache"]),
    (".debug/.build-id/{0}/{1}/elf", []),
    ("root/{2}", ["--symfs", "root"]),
    ("root/app", ["--symfs", "root"]),
    ("root/.debug/.build-id/{0}/{1}/elf", ["--symfs", "root"]),
    ("renamed", ["--with-binary", "renamed"]),
])
def test_the_right_file_wins_over_a_rebuilt_one(coretrail, program, other, tmp_path, place, options):
    recorded, digits = tmp_path / "opt/app", program.build_id.hex()
    put(other.path, recorded)
    put(program.path, tmp_path / place.format(digits[:2], digits[2:], recorded))
    data = record_loop(tmp_path, program, recorded)
    assert branches(coretrail, data, *options, cwd=tmp_path, env={"HOME": str(tmp_path)}) == LOOP


def test_a_rebuilt_file_is_named_with_both_ids(coretrail, program, other, tmp_path):
    message = coretrail("stat", "-i", record_loop(tmp_path, program, other.path), status=1).stderr
    assert program.build_id.hex() in message and other.build_id.hex() in message


def test_without_a_build_id_only_the_symfs_counts(coretrail, program, tmp_path):
    data = record_loop(tmp_path, program, program.path, b"")
    assert branches(coretrail, data) == LOOP
    assert "not found" in coretrail("stat", "-i", data, "--symfs", tmp_path, status=1).stderr


def test_a_short_build_id_may_be_padded(coretrail, tmp_path):
    subprocess.run(["aarch64-linux-gnu-gcc", "-nostdlib", "-static", "-x", "assembler", "-",
                    f"-Wl,-Ttext={START:#x},-zseparate-code,--build-id=md5,-e,main", "-o", tmp_path / "app"],
                   input=b".global main\nmain: nop\nb main\n", check=True)
    program = Elf(tmp_path / "app")
    program.add_to_cache(tmp_path / "cache")
    data = record_loop(tmp_path, program, build_id=program.build_id + bytes(4))
    assert branches(coretrail, data, "--buildid-dir", tmp_path / "cache") == LOOP


@pytest.mark.parametrize("kind, reason", [
    ("fifo", "not found"), ("folder", "not found"), ("empty", "not found"), ("text", "not an ELF file"),
    ("foreign", "another kind of machine"), ("debug", "no code")])
def test_unusable_files(coretrail, program, tmp_path, kind, reason):
    path = tmp_path / "app"
    {
        "fifo": lambda: os.mkfifo(path),
        "folder": path.mkdir,
        "empty": path.touch,
        "text": lambda: path.write_text("#!/bin/sh\n" * 1000),
        "foreign": lambda: path.write_bytes(program.data[:18] + struct.pack("<H", 243) + program.data[20:]),
        "debug": lambda: subprocess.run(["aarch64-linux-gnu-objcopy", "--only-keep-debug", program.path,
                                         path]),
    }[kind]()
    assert reason in coretrail("stat", "-i", record_loop(tmp_path, program, path, b""), status=1).stderr


@pytest.fixture
def server(tmp_path):
    """The URL of a local server for the files under tmp_path/served, and the paths that it was asked for.
    Under /together, it answers only when three requests are waiting."""
    requests, three = [], threading.Barrier(3, timeout=60)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/together"):
                three.wait()
            super().do_GET()

        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", requests
        httpd.shutdown()


def test_debuginfod(coretrail, program, server, tmp_path):
    url, requests = server
    folder = tmp_path / "served/buildid" / program.build_id.hex()
    put(program.path, folder / "debuginfo")
    subprocess.run(["aarch64-linux-gnu-strip", "-o", folder / "executable", program.path], check=True)
    data = record_loop(tmp_path, program)
    environment = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "downloads"),
                   "no_proxy": "127.0.0.1"}
    assert branches(coretrail, data, env=environment) == LOOP
    assert [request.split("/")[-1] for request in requests] == ["executable"]
    assert sampled_symbols(functools.partial(coretrail, env=environment), data) == ["main+0x0"]
    coretrail("stat", "-i", data, status=1, env={**environment, "DEBUGINFOD_URLS": ""})


def test_downloads_run_together_and_are_announced(coretrail, server, tmp_path):
    with recording(tmp_path / "perf.data") as writer:
        for index in range(3):
            start = START + index * 0x1000
            library = link(tmp_path / "library", f"function f{index}\nnop\nb f{index}", "a64", start, {})
            put(library.path, tmp_path / "served/together/buildid" / library.build_id.hex() / "executable")
            writer.build_id(f"/opt/lib{index}", library.build_id)
            writer.mmap(THREAD, f"/opt/lib{index}", start, 0x1000, library.code()[0].offset)
            add_trace(writer, f"start {start}", "atoms EE")
    environment = {"DEBUGINFOD_URLS": f"{server[0]}/together", "no_proxy": "127.0.0.1",
                   "DEBUGINFOD_CACHE_PATH": str(tmp_path / "downloads")}
    first, again = (coretrail("stat", "--strict", "-j1", "-i", tmp_path / "perf.data", env=environment)
                    for _ in range(2))
    assert sorted(first.stderr.splitlines()) == [f"coretrail: asking DEBUGINFOD_URLS for /opt/lib{index}"
                                                 for index in range(3)]
    assert (len(server[1]), again.stderr) == (3, "")


def test_files_of_perf_inject_jit(coretrail, tmp_path):
    """Each function is a file that is mapped at its code's offset, often over an older function."""
    with recording(tmp_path / "perf.data") as writer:
        writer.mmap(THREAD, "//anon", 0x7f0000, 0x1000, 0)
        for index, fill in enumerate((1, 3)):
            code = link(tmp_path / f"jitted-100-{index}.so", f"function f{index}\nnops {fill}\nb f{index}",
                        "a64", 0x80, {})
            if index:
                code.path.write_bytes(code.data[:56] + bytes(2) + code.data[58:])  # no program headers
            origin = Origin(100, 100, 0, 10 + index)
            writer.mmap(origin, str(code.path), 0x7f0040, 4 * fill + 4, code.code()[0].offset)
            writer.start_trace(origin)  # the atoms would fit the older function too
            add_trace(writer, "start 0x7f0040", "atoms EE", origin=origin)
            writer.sample(origin, 0x7f0044)
    assert branches(coretrail, tmp_path / "perf.data") == {(0x7f0044, 0x7f0040), (0x7f004c, 0x7f0040)}
    assert sampled_symbols(coretrail, tmp_path / "perf.data") == ["f0+0x4", "f1+0x4"]


def test_many_processes_forked_from_a_large_one(coretrail, program, other, tmp_path):
    """Copying 10,000 mappings for each of 10,000 children would take gigabytes."""
    offset = program.code()[0].offset
    with recording(tmp_path / "perf.data") as writer:
        for index in range(10000):
            writer.mmap(THREAD, str(program.path), START + index * 0x1000, 0x1000, offset)
        for index in range(10000):
            child = Origin(1000 + index, 1000 + index, 0, 10 + index)
            writer.task(perfdata.FORK, child, THREAD.pid)
            writer.mmap(child, str(other.path), START + index * 0x1000, 0x1000, offset)
            if index % 100 == 1:
                for page in (index, index - 1):
                    add_trace(writer, f"start {START + page * 0x1000}", "atoms E", origin=child)
    totals = json.loads(coretrail("stat", "--json", "-i", tmp_path / "perf.data").stdout)
    assert (totals["instructions"], totals["gaps"]) == (100 * (1 + 2), 0)
