"""The rules of docs/architecture.md, checked on the includes and on what the objects really link to."""
import graphlib
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src"
LAYERS = ["cli", "api", "format", "analysis", "engine", "protocol", "flow", "machine", "symbols", "image",
          "isa", "capture", "base"]
FILES = sorted(SOURCE.rglob("*.[ch]"))


def unit_of(path):
    """A .c file and its header count as one."""
    return str(path.relative_to(SOURCE).with_suffix(""))


def layer_of(unit):
    return LAYERS.index(unit.split("/")[0])


@pytest.fixture(scope="module")
def symbols(build):
    """For each unit of the library, the global symbols that it defines and those that it uses."""
    objects = {str(build / "CMakeFiles/coretrail_objects.dir" / f"{path.relative_to(ROOT)}.o"): unit_of(path)
               for path in FILES if path.suffix == ".c" and path.parent.name != "cli"}
    defined, used = defaultdict(set), defaultdict(set)
    for line in subprocess.check_output(["nm", "-APg", *objects], text=True).splitlines():
        path, rest = line.split(": ")
        name, kind = rest.split()[:2]
        if name.startswith("ct_"):
            (used if kind == "U" else defined)[objects[path]].add(name)
    return defined, used


@pytest.fixture(scope="module")
def needs(symbols):
    defined, used = symbols
    owners = {name: unit for unit, names in defined.items() for name in names}
    graph = {unit_of(path): set() for path in FILES}
    for path in FILES:
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.M):
            graph[unit_of(path)] |= {unit_of(folder / name) for folder in (path.parent, SOURCE)
                                     if (folder / name).exists()}
    for unit, names in used.items():
        graph[unit] |= {owners[name] for name in names if name in owners}
    return {unit: others - {unit} for unit, others in graph.items()}


@pytest.fixture(scope="module")
def public_functions():
    text = "".join(path.read_text() for path in (ROOT / "include/coretrail").glob("*.h"))
    return set(re.findall(r"^CT_API [^(;]*?(\w+)\(", text, re.M))


def test_dependencies_point_down(needs):
    assert not [(unit, other) for unit, others in needs.items() for other in others
                if layer_of(other) < layer_of(unit)]


def test_the_program_sees_only_the_public_headers(needs):
    assert not [(unit, other) for unit, others in needs.items() for other in others
                if unit.startswith("cli/") and not other.startswith("cli/")]


def test_files_form_no_circles(needs):
    graphlib.TopologicalSorter(needs).prepare()


def test_the_api_folder_has_the_public_functions_and_no_others(symbols, public_functions):
    in_api = {name for unit, names in symbols[0].items() if unit.startswith("api/") for name in names}
    assert in_api == public_functions and "ct_trace_open" in in_api


def check_syntax(build, *arguments, **options):
    subprocess.run(["cc", "-std=gnu17", "-fsyntax-only", "-Werror=implicit-function-declaration",
                    "-D_GNU_SOURCE", '-DCT_VERSION=""', f"-I{ROOT}/include", f"-I{SOURCE}",
                    f"-I{build}/generated", *arguments], check=True, text=True, **options)


def test_all_headers_compile_together(build):
    headers = [*(ROOT / "include").rglob("*.h"), *(path for path in FILES if path.suffix == ".h")]
    check_syntax(build, "-xc", "-", input="".join(f'#include "{path}"\n' for path in headers))


def test_each_struct_tag_is_defined_once():
    tags = [tag for path in [*FILES, *(ROOT / "include").rglob("*.h")]
            for tag in re.findall(r"\bstruct (ct_\w+) \{", path.read_text())]
    assert tags and not {tag for tag in tags if tags.count(tag) > 1}


def test_it_compiles_against_musl(build):
    machine = subprocess.check_output(["cc", "-dumpmachine"], text=True).split("-")[0]
    musl = Path(f"/usr/include/{machine}-linux-musl")
    if not musl.is_dir():
        pytest.skip("needs musl-dev")
    own = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
    check_syntax(build, "-nostdinc", "-isystem", musl, "-isystem", own, "-idirafter", "/usr/include",
                 "-idirafter", f"/usr/include/{machine}-linux-gnu",
                 *(path for path in FILES if path.suffix == ".c"))
