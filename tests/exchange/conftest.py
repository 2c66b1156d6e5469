import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger.exchange.export import MINIMAL
from tests.traffic import attempts


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """Rows in the minimal columns, as a sound writer of `classic` would leave them. Half the items have priors."""
    folder = tmp_path_factory.mktemp("history")
    with eloledger.open(folder / "ledger", runtime="local", rule="classic") as engine:
        engine.register_items([{"item_id": f"item-{n}", "difficulty": 1300 + 37.5 * n} for n in range(10)])
        engine.submit(attempts(4000, learners=40))
    eloledger.export(folder / "ledger", folder / "all.parquet")
    return pq.read_table(folder / "all.parquet", columns=list(MINIMAL))


@pytest.fixture
def audited(tmp_path):
    def audit(rows, **options):
        pq.write_table(rows, tmp_path / "rows.parquet")
        return eloledger.audit(tmp_path / "rows.parquet", **options)

    return audit


@pytest.fixture
def rows_in():
    def read(file):
        with closing(sqlite3.connect(file)) as database:
            database.row_factory = sqlite3.Row
            return pa.Table.from_pylist(list(map(dict, database.execute("SELECT * FROM attempts"))))

    return read
