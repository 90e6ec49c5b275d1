"""The library's messages name options by their fields, which the program spells as flags."""
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SPELLINGS = ROOT / "src/base/option_names.c"
# These write a command's output, which has a command line to run or is word for word perf's.
OUTPUTS = ["format/questions/calls.c", "format/describe/header_text.c"]
STRING = r'"((?:[^"\\\n]|\\.)*)"'


@pytest.fixture(scope="module")
def texts():
    """The library's string literals, with neighbours joined, and the file of each."""
    tokens = re.compile(rf"/\*.*?\*/|'(?:[^'\\]|\\.)+'|((?:{STRING}\s*(?:PRI\w+\s*)?)+)", re.S)
    return [(str(path.relative_to(ROOT / "src")), "".join(re.findall(STRING, match[1])))
            for path in (ROOT / "src").rglob("*.c") if path.parent.name != "cli" and path != SPELLINGS
            for match in tokens.finditer(path.read_text()) if match[1]]


def test_no_message_has_a_flag_of_the_program(coretrail, texts):
    flags = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", coretrail("help", "--bash").stdout))
    assert {"--within", "--raw-protocol", "-F"} <= flags
    # What follows these words is for perf or a compiler, which have some of the same letters.
    own = [(path, re.split(r"\b(?:record|build)\b.*?(?= -\w\b)", text)[0], text) for path, text in texts
           if path not in OUTPUTS]
    assert not [(path, text) for path, start, text in own
                if flags & {*re.findall(r"(?<![\w-])-[a-zA-Z]\b", start), *re.findall(r"--[\w-]+", text)}]


def test_each_field_in_a_message_exists_and_has_a_flag(texts):
    headers = "".join(path.read_text() for path in (ROOT / "include/coretrail").glob("*.h"))
    fields = {field for _, text in texts for field in re.findall(r"`([\w.]+)`", text)}
    # Only a cursor speaks of that one, and the program has none.
    assert fields - set(re.findall(r"`([\w.]+)`", SPELLINGS.read_text())) == {"single_pass"}
    assert not [field for field in fields if not re.search(rf"\b{field.split('.')[-1]}[;,]", headers)]
