"""SQL over a ledger, which may be live."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from eloledger.records import Location
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_ledger.views import connect
from eloledger_model.errors import InputError


def sql(path: Location, query: str, parameters: Sequence[Any] | None = None) -> pa.Table:
    """Runs DuckDB SQL over `attempts`, `learners`, `items`, `time_limits`, `catalog`, `mastery` and `ledger`."""
    with connection_to(path) as connection:
        result = connection.sql(query, params=parameters)
        return pa.table({}) if result is None else result.to_arrow_table()


@contextmanager
def connection_to(path: Location) -> Iterator[duckdb.DuckDBPyConnection]:
    with connect(Cut.take(store_at(path))) as connection:
        try:
            yield connection
        except duckdb.OutOfMemoryException, duckdb.InternalError:
            raise
        except duckdb.Error as error:
            raise InputError(str(error)) from None
