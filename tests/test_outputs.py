"""What commands write: never over what they read, valid where it is JSON, and a notice when they are compiling."""

from contextlib import contextmanager

import pytest

import eloledger
from eloledger.files import read_attempts
from eloledger_model import compiled
from tests.traffic import attempts

LOG = "learner_id,item_id,correct\na,x,1\nb,x,0\n"


@pytest.fixture
def learner(ledger):
    with eloledger.open(ledger, runtime="local") as engine:
        return engine.submit(attempts(50))["learner_id"][0].as_py()


@pytest.mark.parametrize("command", ["replay", "what-if", "mastery", "progress", "fit", "report"])
def test_no_output_replaces_a_segment(cli, ledger, learner, command):
    eloledger.mastery(ledger)
    [segment] = (ledger / "segments").iterdir()
    ran = cli(command, ledger, *[learner] * (command == "progress"), "--out", segment)
    assert (ran.status, "inside the ledger" in ran.err) == (2, True)
    assert eloledger.replay(ledger).ok


@pytest.mark.parametrize("command", ["fit", "evaluate", "audit", "plan", "loadtest", "experiment staircase"])
def test_no_output_replaces_its_input(cli, tmp_path, command):
    text = LOG if command in ("fit", "evaluate", "audit") else "[learners]\ncount = 10\n"
    (file := tmp_path / "input").write_text(text)
    ran = cli(*command.split(), file, "--out", file)
    assert (ran.status, "would replace" in ran.err, file.read_text()) == (2, True, text)


def test_a_tilde_is_the_home_folder_in_every_path(ledger, learner, monkeypatch):
    monkeypatch.setenv("HOME", str(ledger.parent))
    eloledger.export(f"~/{ledger.name}", "~/all.csv")
    assert len(read_attempts("~/all.csv")) == 50
    with pytest.raises(eloledger.InputError, match="inside the ledger"):
        eloledger.export(f"~/{ledger.name}", ledger / "all.csv")


def test_every_command_that_runs_kernels_can_say_that_it_compiles(cli, ledger, learner, tmp_path, monkeypatch):
    @contextmanager
    def always_compiling(tell):
        tell()
        yield

    monkeypatch.setattr(compiled, "when_compiling", always_compiling)
    (catalog := tmp_path / "items.csv").write_text("item_id\nx\n")
    for arguments in (
        ("export", ledger, tmp_path / "all.csv"),
        ("audit", tmp_path / "all.csv"),
        ("register", ledger, catalog),
        ("next", ledger, learner),
        ("void", ledger, "x"),
        ("erase", ledger, learner),
    ):
        ran = cli(*arguments)
        assert (ran.status, ran.err.count("Compiling")) == (0, 1), arguments


def test_sql_prints_only_valid_json(cli, ledger, learner):
    ran = cli("sql", ledger, "SELECT 'nan'::DOUBLE AS a, '-inf'::FLOAT AS b, 0.5::DOUBLE AS c", "--json")
    assert ran.json == {"rows": [{"a": None, "b": None, "c": 0.5}]}
