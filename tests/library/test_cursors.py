"""The C interface, also under the sanitizers."""
import os
import subprocess

import pytest


@pytest.mark.parametrize("shape", ["thread-ete", "system-wide", "default"])
def test_seeking(build, captured, shape):
    capture = captured(shape)
    output = subprocess.check_output([build / "tests/library/seeking", capture.data, capture.cache],
                                     env={**os.environ, "CORETRAIL_CHUNK_BYTES": "2048"})
    ranges, calls, samples = map(int, output.split())
    assert ranges > calls >= sum(capture.calls().values()) and samples > 1000
