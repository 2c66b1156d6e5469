import itertools

import pytest

from eloledger.files import read_attempts
from eloledger.files.tables import base


@pytest.fixture
def save(tmp_path):
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"{next(numbers)}.data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: read_attempts(save(content), **options).table().to_pydict()


@pytest.fixture(params=[base.BLOCK_CHARACTERS, 7], ids=["one block", "tiny blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_CHARACTERS", request.param)
