"""Each fuzz target passes its seeds, and the inputs that once made it fail."""
import subprocess
from pathlib import Path

import pytest
from seeds import TARGETS, write_seeds


def test_seeds_and_findings(build, coretrail, tmp_path):
    programs = {target: build / "tests" / "fuzz" / f"{target}_fuzzer" for target in TARGETS}
    if not all(program.exists() for program in programs.values()):
        pytest.skip("the fuzz targets are not built; run make test")
    write_seeds(coretrail.path, build, tmp_path)
    for target, program in programs.items():
        inputs = [*(tmp_path / target).iterdir(), *Path(__file__).parent.glob(f"findings/{target}-*")]
        assert inputs, target
        result = subprocess.run([program.resolve(), *inputs], cwd=tmp_path, env=coretrail.environment,
                                stderr=subprocess.PIPE, text=True, errors="replace", timeout=600)
        assert result.returncode == 0, (target, result.stderr[-4000:])
