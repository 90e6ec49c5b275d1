import subprocess

import pytest


@pytest.fixture(scope="session")
def probe(build, tmp_path_factory):
    """probe(WHAT, FILE, ADDRESSES) is a line from image_probe for each address."""
    home = tmp_path_factory.mktemp("home")

    def ask(what, file, addresses):
        return subprocess.run([build / "tests/image/image_probe", what, file], capture_output=True, text=True,
                              input="".join(f"{address:x}\n" for address in addresses), check=True,
                              env={"HOME": str(home)}).stdout.splitlines()
    return ask
