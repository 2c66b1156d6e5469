"""SQL over a cut of the ledger, sealed and unsealed rows alike. DuckDB is kept from downloading anything."""

import glob
import shutil
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa

from eloledger_ledger.cut import Cut
from eloledger_ledger.derived import MASTERY, read_mastery
from eloledger_ledger.rows import conform
from eloledger_ledger.schema import ATTEMPT, ROW, STEP
from eloledger_ledger.segments import Segment, row_groups
from eloledger_ledger.store import FolderStore
from eloledger_model.priors import PROVISIONAL_ITEM_ERROR, PROVISIONAL_LEARNER_ERROR

_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # Children's data must not spill into the working folder.
}
SCOPES = {"learner": "NULL::VARCHAR", "domain": "scale", "skill": "skill_ids[1]"}

_VIEWS = f"""
CREATE VIEW attempts AS
SELECT {", ".join(f'"{name}"' for name in (*ATTEMPT.names, *STEP.names))},
       make_timestamp_ns(recorded_at) AS recorded_at, rule_version, scale, discrimination, untimed
FROM ledger WHERE kind = 'attempt';

CREATE VIEW learners AS
SELECT learner_id,
       arg_max(learner_rating_after, recorded_at) AS rating,
       count(*) FILTER (kind = 'attempt') AS attempts,
       arg_max(learner_error_after, recorded_at)::DOUBLE AS standard_error,
       standard_error > {PROVISIONAL_LEARNER_ERROR!r} AS provisional,
       {{scope}} AS scope
FROM ledger WHERE kind IN ('attempt', 'learner_adjustment') GROUP BY learner_id, scope;

CREATE VIEW items AS
SELECT live.*, catalog.* EXCLUDE (item_id, difficulty), catalog.difficulty AS start_difficulty
FROM (
    SELECT item_id,
           arg_max(item_difficulty_after, recorded_at) AS difficulty,
           count(*) FILTER (kind <> 'item_adjustment') AS attempts,
           arg_max(item_error_after, recorded_at)::DOUBLE AS standard_error,
           standard_error > {PROVISIONAL_ITEM_ERROR!r} AS provisional
    FROM ledger WHERE item_id IS NOT NULL GROUP BY item_id
) AS live LEFT JOIN catalog USING (item_id);

-- Answers that ran out of time count at the limit, so the margin lets a limit that is too tight grow.
CREATE VIEW time_limits AS
SELECT item_id, count(*) AS responses,
       1000 * greatest(1, ceil(1.25 * quantile_disc(response_time_ms, 0.9) / 1000)) AS suggested_time_limit_ms
FROM ledger
WHERE response_time_ms IS NOT NULL AND hint_used IS NOT TRUE AND gave_up IS NOT TRUE AND untimed IS NOT TRUE
  AND (correct OR response_time_ms >= time_limit_ms)
GROUP BY item_id HAVING count(*) >= 20;
"""


def offline_duckdb() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=_OFFLINE)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def connect(cut: Cut) -> duckdb.DuckDBPyConnection:
    """Every segment is checked against the chain first, because DuckDB would read a damaged one without a word."""
    connection, store, segments = offline_duckdb(), cut.store, cut.manifest.segments
    on_disk = [segment for segment in segments if segment.file not in cut.pinned]
    others = [conform(rows) for segment in segments[len(on_disk) :] for rows in row_groups(cut.read(segment))]
    in_memory = pa.Table.from_batches(others + cut.unsealed, ROW)
    connection.register("in_memory", in_memory)
    connection.register("mastery", read_mastery(store, len(cut.manifest.erased)) or MASTERY.empty_table())
    connection.register("catalog", pa.table(cut.manifest.catalog(store)))
    rows = connection.table("in_memory")
    if on_disk:
        files = [glob.escape(str(file)) for file in _checked_files(cut, on_disk, owner=in_memory)]
        rows = connection.read_parquet(files, hive_partitioning=False).union(rows)
    rows.create_view("ledger")
    connection.execute(_VIEWS.replace("{scope}", SCOPES[cut.manifest.versions[0].rating_per]))
    return connection


def _checked_files(cut: Cut, segments: list[Segment], owner: object) -> list[Path]:
    """Segments that are not in a folder are copied to a private one, which goes when `owner` does."""
    in_place = cut.store.root if isinstance(cut.store, FolderStore) else None
    root = in_place or Path(tempfile.mkdtemp(prefix="eloledger-sql-"))
    if not in_place:
        weakref.finalize(owner, shutil.rmtree, root, ignore_errors=True)

    def check(segment: Segment) -> Path:
        data = cut.read(segment)
        if in_place:
            return in_place / segment.file
        copy = root / f"{segment.blake3}.parquet"
        copy.write_bytes(data)
        return copy

    with ThreadPoolExecutor(None if in_place else 4) as pool:
        return list(pool.map(check, segments))
