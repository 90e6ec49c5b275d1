"""Runs every .trace file in this folder and below it."""
import re
from pathlib import Path

import pytest
from tracegen.capture import plain_lines

FOLDER = Path(__file__).parent
SOURCES = {str(source.relative_to(FOLDER).with_suffix("")): source for source in FOLDER.rglob("*.trace")}


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_trace(name, assemble, coretrail):
    capture = assemble(SOURCES[name].read_text())
    assert capture.expectations
    for expected in capture.expectations:
        command = capture.command(*expected.arguments)
        result = coretrail(*command, status=expected.status, cwd=capture.folder)
        in_chunks = coretrail(*command, status=expected.status, cwd=capture.folder,
                              env={"CORETRAIL_CHUNK_BYTES": "16"})
        assert in_chunks.stdout == result.stdout
        lines = plain_lines(result.stdout, expected.drop_zero)
        if expected.exact:
            assert lines == expected.lines, expected.arguments
        else:
            for wanted in expected.lines:
                assert re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", " ".join(lines)), (wanted, lines)
        if expected.stderr is not None:
            assert re.search(expected.stderr, result.stderr, re.IGNORECASE), result.stderr
