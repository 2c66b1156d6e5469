"""PostgreSQL with a stored function (`postgres.sql`) under pgbench. Each commit is synced before its reply.

It has every advantage that keeps that promise: prepared statements, a Unix socket, learners and items that already
exist, no checkpoint during a run, and no HTTP in front.
"""

import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SETTINGS = """
listen_addresses = ''
unix_socket_directories = '{folder}'
max_connections = 300
shared_buffers = 256MB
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


class Database:
    def __init__(self, folder: Path, learners: int, items: int) -> None:
        self._folder, self._sizes = folder, [f"learners={learners}", f"items={items}"]
        self._runs = itertools.count()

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

    def create(self) -> None:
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
    """A new cluster in a temporary folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if user := _user():
            shutil.chown(folder, user)
        database = Database(folder, learners, items)
        database.run("initdb", "--auth=trust", "--no-locale", "--no-sync")
        with (folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS.format(folder=folder))
        database.run("pg_ctl", "start", "--log=log")
        try:
            database.create()
            yield database
        finally:
            database.run("pg_ctl", "stop", "--mode=immediate")


def _user() -> str | None:
    """PostgreSQL refuses to run as root."""
    return "postgres" if os.geteuid() == 0 else None


def _programs() -> Path:
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        raise FileNotFoundError("PostgreSQL's initdb is not installed.")
    return Path(found).resolve().parent
