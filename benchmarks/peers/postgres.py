"""PostgreSQL, with every advantage that still syncs each commit before its reply: a Unix socket, no checkpoint during
a run, and no HTTP in front.

Single attempts go from pgbench to a stored function (`postgres.sql`), as prepared statements on learners and items that
already exist. A batch is rated in the client and sent as one binary COPY, which the server stores as it arrives.
"""

import getpass
import itertools
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peers import plain

_SETTINGS = """
listen_addresses = ''
unix_socket_directories = '{folder}'
max_connections = 300
shared_buffers = 256MB
wal_buffers = 16MB
max_wal_size = 8GB
checkpoint_timeout = 1h
wal_level = minimal
max_wal_senders = 0
fsync = on
synchronous_commit = on
jit = off
"""
_SCRIPT = r"""
\set number :number + 1
\set id :number * 1000 + :client_id
\set learner random(1, :learners)
\set item random(1, :items)
\set time_ms random(300, 20000)
\set luck random(1, 4)
SELECT * FROM answer(lpad(:id, 26, '0'), 'learner-' || :learner, 'item-' || :item, '{times}', now(), :time_ms, 20000,
                     :luck > 1, 'keypad', false, :number);
"""
_BATCHED_TABLE = """
CREATE TABLE attempts (
    attempt_id text COLLATE "C", learner_id text COLLATE "C", item_id text, correct bigint, skill_ids text,
    "timestamp" bigint, response_time_ms float8, time_limit_ms float8, input_method text, hint_used bigint,
    sequence_index_in_session bigint, raw_score float8, learner_rating_before float8, learner_rating_after float8,
    item_difficulty_before float8, item_difficulty_after float8, k_factor_used float8,
    PRIMARY KEY (attempt_id, learner_id)
) WITH (autovacuum_enabled = false)
"""
_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_COPY_ROWS = 256
"""How many rows are sent at a time, so that the client rates on one core while the server stores on another."""


class Ledger:
    def __init__(self, connection: Any) -> None:
        self._connection, self._ratings = connection, plain.Ratings()
        connection.execute(_BATCHED_TABLE)

    def prepare(self, rows: list[tuple]) -> tuple[list[tuple], list[bytes]]:
        return rows, [struct.pack(">h", 17) + b"".join(map(_field, row)) for row in rows]

    def submit(self, prepared: tuple[list[tuple], list[bytes]]) -> None:
        rows, inputs = prepared
        pack = struct.Struct(">" + "id" * 6).pack
        encoded = (
            start + pack(8, score, 8, rating, 8, rating_after, 8, difficulty, 8, difficulty_after, 8, k)
            for start, (score, rating, rating_after, difficulty, difficulty_after, k) in zip(
                inputs, self._ratings.rate(rows), strict=True
            )
        )
        with self._connection.cursor().copy("COPY attempts FROM STDIN (FORMAT binary)") as copy:
            copy.write(_COPY_HEADER)
            while chunk := b"".join(itertools.islice(encoded, _COPY_ROWS)):
                copy.write(chunk)
            copy.write(_COPY_TRAILER)

    def totals(self) -> tuple[int, float]:
        return self._connection.execute(plain.TOTALS).fetchone()


def _field(value: str | int | float) -> bytes:
    data = value.encode() if isinstance(value, str) else struct.pack(">q" if isinstance(value, int) else ">d", value)
    return struct.pack(">i", len(data)) + data


class Database:
    def __init__(self, folder: Path) -> None:
        self._folder, self._sizes, self._runs = folder, [], itertools.count()

    def load(self, connections: int, seconds: int) -> tuple[float, list[int]]:
        """Attempts a second, and a sample of their times in microseconds."""
        run, stored = next(self._runs), self._count()
        variables = [f"--define={it}" for it in (*self._sizes, f"number={run * 10**8}")]
        logging = ["--log", f"--log-prefix=run-{run}", f"--sampling-rate={1 if connections == 1 else 0.1}"]
        size = [f"--client={connections}", f"--time={seconds}", "--no-vacuum", "--protocol=prepared"]
        report = self.run("pgbench", *size, *variables, *logging, "--file=-", given=_SCRIPT)
        assert self._count() - stored == int(re.findall(r"actually processed: (\d+)", report)[0])
        lines = [line for log in self._folder.glob(f"run-{run}.*") for line in log.read_text().splitlines()]
        return float(re.findall(r"tps = ([\d.]+)", report)[0]), [int(line.split()[2]) for line in lines]

    def create(self, learners: int, items: int) -> None:
        self._sizes = [f"learners={learners}", f"items={items}"]
        schema = Path(__file__).with_suffix(".sql").read_text()
        self.run("psql", "-X", "--set=ON_ERROR_STOP=1", *(f"--set={it}" for it in self._sizes), given=schema)

    def run(self, program: str, *arguments: str, given: str = "") -> str:
        outside = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        ours = {"PGHOST": str(self._folder), "PGDATA": str(self._folder / "data"), "PGDATABASE": "postgres"}
        command = [_programs() / program, *arguments]
        done = subprocess.run(
            command, input=given, env=outside | ours, cwd=self._folder, user=_user(), text=True, capture_output=True
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done.stdout

    def _count(self) -> int:
        return int(self.run("psql", "-XAt", given="SELECT count(*) FROM attempts"))


@contextmanager
def running(learners: int, items: int) -> Iterator[Database]:
    """For single attempts."""
    with _cluster() as folder:
        database = Database(folder)
        database.create(learners, items)
        yield database


@contextmanager
def ledger() -> Iterator[Ledger]:
    """For batches."""
    import psycopg

    with _cluster() as folder:
        address = {"host": str(folder), "port": 5432, "user": _user() or getpass.getuser(), "dbname": "postgres"}
        with psycopg.connect(**address, autocommit=True) as connection:
            yield Ledger(connection)


@contextmanager
def _cluster() -> Iterator[Path]:
    """A new one, with its socket in a temporary folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if user := _user():
            shutil.chown(folder, user)
        database = Database(folder)
        database.run("initdb", "--auth=trust", "--no-locale", "--no-sync")
        with (folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS.format(folder=folder))
        database.run("pg_ctl", "start", "--log=log")
        try:
            yield folder
        finally:
            database.run("pg_ctl", "stop", "--mode=immediate")


def _user() -> str | None:
    """PostgreSQL refuses to run as root."""
    return "postgres" if os.geteuid() == 0 else None


def _programs() -> Path:
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        raise FileNotFoundError("PostgreSQL's initdb is not installed")
    return Path(found).resolve().parent
