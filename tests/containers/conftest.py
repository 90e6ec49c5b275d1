import json

import pytest


@pytest.fixture
def totals(coretrail):
    """totals(CAPTURE, INPUT) is what stat says of INPUT with the capture's binaries, and its messages."""
    def run(capture, data, **options):
        result = coretrail("--buildid-dir", capture.cache, "stat", "--json", "-i", data, **options)
        return json.loads(result.stdout), result.stderr
    return run


@pytest.fixture(scope="session")
def small(workload, run_emulated, record):
    """small(SHAPE, **CHANGES) is a Capture of a short run, in many AUX records."""
    return lambda shape="thread-ete", **changes: record(run_emulated(workload, 1), shape=shape,
                                                        **{"record_bytes": 1 << 11, **changes})
