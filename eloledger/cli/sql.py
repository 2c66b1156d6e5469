"""The command that queries a ledger. CSV and JSON are streamed, so a result may be of any size."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from eloledger.cli import options

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

_TABLE_ROWS = 200
_FLOATS = ("double", "float")
_PLAIN = (*_FLOATS, "int", "integer", "decimal", "boolean")


@click.command()
@options.ledger
@click.argument("query")
@click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", help="JSON is a list of rows."
)
@click.option("--json", "as_json", is_flag=True, help='Print one JSON object, with the list under "rows".')
def sql(ledger: str, query: str, form: str, as_json: bool) -> None:
    """Query a ledger with DuckDB.

    The views are attempts, learners, items, time_limits, catalog, mastery and ledger. The ledger may be in use.
    """
    from eloledger.queries import connection_to

    with connection_to(ledger) as connection:
        if (result := connection.sql(query)) is None:
            return
        if as_json:
            _print_json(result, '{"rows": [', "]}")
        elif form == "json":
            _print_json(result, "[", "]")
        elif form == "csv":
            _print_csv(result)
        else:
            result.show(max_rows=_TABLE_ROWS, max_width=None if sys.stdout.isatty() else 10_000)


def _print_json(result: DuckDBPyRelation, opening: str, closing: str) -> None:
    # JSON has no NaN or infinity.
    finite = _each_column(result, lambda it, kind: f"if(isfinite({it}), {it}, NULL)" if kind in _FLOATS else it)
    objects = finite.query("eloledger_result", "SELECT to_json(eloledger_result) FROM eloledger_result")
    assert objects is not None
    batches, separator = objects.to_arrow_reader(), "\n"
    sys.stdout.write(opening)
    for batch in filter(len, batches):
        sys.stdout.write(separator + ",\n".join(batch[0].to_pylist()))
        separator = ",\n"
    sys.stdout.write(f"\n{closing}\n")


def _print_csv(result: DuckDBPyRelation) -> None:
    """Lists, structs and times are written as DuckDB would show them."""
    from eloledger.writing import write_csv

    flat = _each_column(result, lambda column, kind: column if kind.endswith(_PLAIN) else f"{column}::VARCHAR")
    write_csv(flat.to_arrow_reader(), sys.stdout.buffer)


def _each_column(result: DuckDBPyRelation, change: Callable[[str, str], str]) -> DuckDBPyRelation:
    """`change` is given SQL for a column and the name of its type, and returns SQL for what takes its place."""
    from duckdb import SQLExpression

    columns = enumerate(zip(result.columns, result.types, strict=True), 1)
    return result.select(*(SQLExpression(change(f"#{at}", kind.id)).alias(name) for at, (name, kind) in columns))
