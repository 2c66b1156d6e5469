"""Elo ratings for adaptive learning, with a ledger that replays bit for bit.

Names are loaded on first use, so that importing this package, or asking the command for help, is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from eloledger_model.errors import (
    DamagedLedgerError,
    EloledgerError,
    InputError,
    LedgerInUseError,
    OverloadedError,
    StorageError,
    UnavailableError,
)

if TYPE_CHECKING:
    from eloledger import cluster
    from eloledger.engine import Engine, open
    from eloledger.evaluation import evaluate
    from eloledger.exchange.audit import audit
    from eloledger.exchange.export import export
    from eloledger.explaining import explain
    from eloledger.imagining import what_if
    from eloledger.importing import import_file
    from eloledger.mastering.batch import mastery
    from eloledger.mastering.models import FittedModel, fit, load_model
    from eloledger.mastering.progress import progress
    from eloledger.queries import sql
    from eloledger.questions.experimenting import experiment
    from eloledger.questions.loadtesting import loadtest
    from eloledger.questions.planning import plan
    from eloledger.records import Learner, NextItem
    from eloledger.replaying import replay
    from eloledger.reporting import report
    from eloledger.restoring import restore
    from eloledger.service.status import status
    from eloledger.simulating import simulate
    from eloledger.trials import compare_arms

__all__ = [
    "DamagedLedgerError",
    "EloledgerError",
    "Engine",
    "FittedModel",
    "InputError",
    "Learner",
    "LedgerInUseError",
    "NextItem",
    "OverloadedError",
    "StorageError",
    "UnavailableError",
    "audit",
    "cluster",
    "compare_arms",
    "evaluate",
    "experiment",
    "explain",
    "export",
    "fit",
    "import_file",
    "load_model",
    "loadtest",
    "mastery",
    "open",
    "plan",
    "progress",
    "replay",
    "report",
    "restore",
    "simulate",
    "sql",
    "status",
    "what_if",
]

_MODULES = {
    "Engine": "engine",
    "FittedModel": "mastering.models",
    "Learner": "records",
    "NextItem": "records",
    "audit": "exchange.audit",
    "compare_arms": "trials",
    "evaluate": "evaluation",
    "experiment": "questions.experimenting",
    "explain": "explaining",
    "export": "exchange.export",
    "fit": "mastering.models",
    "import_file": "importing",
    "load_model": "mastering.models",
    "loadtest": "questions.loadtesting",
    "mastery": "mastering.batch",
    "open": "engine",
    "plan": "questions.planning",
    "progress": "mastering.progress",
    "replay": "replaying",
    "report": "reporting",
    "restore": "restoring",
    "simulate": "simulating",
    "sql": "queries",
    "status": "service.status",
    "what_if": "imagining",
}


def __getattr__(name: str) -> Any:
    if name == "cluster":
        return importlib.import_module("eloledger.cluster")
    if name not in _MODULES:
        raise AttributeError(f"module 'eloledger' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eloledger.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
