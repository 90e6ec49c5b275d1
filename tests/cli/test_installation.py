"""The installed tree and the .deb, used from outside the checkout."""
import ctypes
import json
import os
import re
import shutil
import struct
import subprocess
import sys
from collections import Counter

import pytest
from tracegen.unit import Unit


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.decode()


@pytest.fixture(scope="module", autouse=True)
def plain_build(build):
    if re.search(r"^CORETRAIL_SANITIZE:STRING=.", (build / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("a build with sanitizers is not for installing")
    if "CORETRAIL_PROGRAM" in os.environ:
        pytest.skip("the program under test is not this build's")


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """Moved after it was installed, so that nothing can depend on where that was."""
    first = tmp_path_factory.mktemp("installed") / "a folder"
    run("cmake", "--install", build, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libcoretrail.so")).parent


def check_tree(prefix, capture):
    program = prefix / "bin" / "coretrail"
    totals = json.loads(run(program, *capture.command("stat", "--json"), cwd="/"))
    assert totals["instructions"] == sum(capture.instructions().values())
    package, = prefix.glob("lib/python3*/*-packages/coretrail")
    script = "import coretrail, sys; print(coretrail.open(sys.argv[1], buildid_dir=sys.argv[2]).totals())"
    assert f" instructions={totals['instructions']}," in \
        run(sys.executable, "-Bc", script, capture.data, capture.cache, env={"PYTHONPATH": package.parent})
    assert (package / "py.typed").exists()
    pages = {page.name for page in (prefix / "share/man/man1").iterdir()}
    assert pages == \
        {"coretrail.1", *(f"coretrail-{name}.1" for name in run(program, "help", "--list").split())}
    assert (prefix / "share/bash-completion/completions/coretrail").read_text() == \
        run(program, "help", "--bash")
    assert next(prefix.glob("share/zsh/*/_coretrail")).read_text() == run(program, "help", "--zsh")


def test_installed_program(prefix, captured):
    check_tree(prefix, captured())


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs dpkg-dev")
def test_deb(build, captured, tmp_path):
    run("cpack", "--config", build.resolve() / "CPackConfig.cmake", cwd=tmp_path)
    package, = tmp_path.glob("coretrail_*.deb")
    assert "libdw1" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_tree(tmp_path / "root/usr", captured())
    assert (tmp_path / "root/usr/share/zsh/vendor-completions/_coretrail").exists()
    assert (tmp_path / "root/usr/lib/python3/dist-packages/coretrail").is_dir()


@pytest.mark.parametrize("library, option",
                         [("libcoretrail.so", "--dynamic"), ("libcoretrail.a", "--extern-only")])
def test_only_the_public_functions_are_exported(prefix, libraries, library, option):
    headers = "".join(header.read_text() for header in (prefix / "include/coretrail").iterdir())
    declared = set(re.findall(r"^CT_API [^(;]*?(ct_\w+)\(", headers, re.M))
    listing = run("nm", option, "--defined-only", libraries / library)
    assert "ct_trace_open" in declared and set(re.findall(r"^\w+ \w (\S+)", listing, re.M)) == declared


@pytest.mark.parametrize("language, standard", [("c", "c99"), ("c++", "c++11")])
def test_one_header_declares_everything(prefix, language, standard):
    headers = prefix / "include/coretrail"
    included = run("clang-19", "-x", language, f"-std={standard}", "-Wall", "-Wextra", "-Werror",
                   "-fsyntax-only",
                   "-I", prefix / "include", "-MMD", "-MF", "-", "-",
                   input=b"#include <coretrail/coretrail.h>\n")
    assert set(re.findall(r"coretrail/(\w+\.h)", included)) == {header.name for header in headers.iterdir()}


@pytest.fixture(scope="module", params=["cmake", "pkg-config"])
def examples(request, prefix, libraries, tmp_path_factory):
    """Each way links `calls` with the shared library, and `raw_buffer` with the static one."""
    folder, sources = tmp_path_factory.mktemp("examples"), prefix / "share/doc/coretrail/library"
    if request.param == "cmake":
        run("cmake", "-S", sources, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
        run("cmake", "--build", folder)
        return folder
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "coretrail", env=environment).split()
    for name in ("calls", "ranges"):
        run("cc", sources / f"{name}.c", *flags, f"-Wl,-rpath,{libraries}", "-o", folder / name)
    flags = run("pkg-config", "--static", "--cflags", "--libs", "coretrail", env=environment)
    run("cc", sources / "raw_buffer.c", *flags.replace("-lcoretrail", "-l:libcoretrail.a").split(), "-o",
        folder / "raw_buffer")
    return folder


def test_example_for_perf_data(examples, captured, workload, run_emulated):
    capture = captured()
    lines = run(examples / "calls", capture.data, capture.cache).splitlines()
    assert len(lines) == sum(capture.calls().values())
    address = int(re.search(r"(\w+) t compare\n", run("nm", workload))[1],
                  16) + run_emulated(workload).bias(workload)
    assert Counter(line.split()[-1] for line in lines)["compare"] == \
        sum(count for (_, _, target), count in capture.calls().items() if target == address) > 0


def test_example_of_a_cursor(examples, captured):
    capture = captured()
    assert run(examples / "ranges", capture.data, capture.cache).endswith(
        f" ranges, {sum(capture.instructions().values())} instructions\n")


def test_example_for_a_raw_buffer(examples, assemble):
    capture = assemble("code app\n    function main\n        nop\n        b main\n"
                       "trace\n    start main\n    atoms E\n")
    main = capture.labels["main"]
    long_address = struct.pack("<4BI", main >> 2 & 0x7f, main >> 9 & 0x7f, main >> 16 & 0xff,
                               main >> 24 & 0xff,
                               main >> 32)
    # A-sync, Trace Info, Trace On, the address with an AArch64 EL0 context, and two taken atoms.
    trace = bytes(11) + b"\x80\x01\x00\x04\x85" + long_address + b"\x30\xf7\xf7"
    registers = ",".join(f"{name}={value:#x}" for name, value in Unit().registers(0x10).items())
    output = run(examples / "raw_buffer", capture.folder / "binaries/app", registers, input=trace)
    assert output == f"{main:x}-{main + 8:x} 2\n" * 2
    assert "libcoretrail" not in run("readelf", "--dynamic", examples / "raw_buffer")


def test_null_options_mean_the_defaults(libraries, assemble, monkeypatch, capfd):
    capture = assemble("code app\n function main\n bl main\ntrace\n start main\n atoms EEE")
    (capture.folder / ".debug").symlink_to(capture.cache)
    monkeypatch.setenv("HOME", str(capture.folder))
    library, error = ctypes.CDLL(libraries / "libcoretrail.so"), ctypes.create_string_buffer(1 << 16)
    library.ct_trace_open.restype = ctypes.c_void_p
    trace, counts = ctypes.c_void_p(library.ct_trace_open(bytes(capture.data), None, error)), []
    visitor = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    visit = visitor(lambda _, samples, count: counts.append(count) or True)
    library.ct_trace_samples(trace, None, visit, None, error)
    assert sum(counts) == 3
    for function in (library.ct_script, library.ct_report, library.ct_export):
        function(trace, None, error)
        assert "main" in capfd.readouterr().out
    library.ct_trace_close(trace)
