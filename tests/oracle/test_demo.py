"""The capture that ships in the repository decodes against the binary beside it."""
import json
from pathlib import Path

from tracegen.capture import Capture

DEMO = Path(__file__).resolve().parents[2] / "examples" / "demo"


def test_demo_has_the_emulators_count(coretrail):
    result = coretrail("stat", "--json", "--strict", "-i", DEMO / "perf.data", "--symfs", DEMO)
    assert json.loads(result.stdout)["instructions"] == sum(Capture(DEMO, DEMO).instructions().values())
