import gc
import json
from pathlib import Path
from typing import NamedTuple

import pytest

import eloledger
from eloledger import cli as command_line
from eloledger_actors.on_ray.embedded import embedded_ray

LONGEST_FILES = ("test_deploy.py", "test_simulator.py", "test_docs.py", "test_topologies.py", "test_kills.py")


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left running alone at the end."""
    items.sort(key=lambda item: [*LONGEST_FILES, item.path.name].index(item.path.name))


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk the libraries again.


@pytest.fixture(scope="session")
def ray_running():
    """Keeps one private Ray up, so that each test that opens a ledger on it need not wait for another."""
    with embedded_ray():
        yield


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger"


@pytest.fixture
def engine(ledger):
    with eloledger.open(ledger, runtime="local") as opened:
        yield opened


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real logs are not beside this checkout")
    return folder


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Runs the command in this process."""

    def run(*arguments):
        capfd.readouterr()
        status = command_line.run(list(map(str, arguments)))
        return Ran(status, *capfd.readouterr())

    return run
