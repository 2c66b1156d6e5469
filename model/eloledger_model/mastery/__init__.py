"""Models that are fitted to a history of attempts. They describe mastery, and never steer the choice of items."""

import importlib
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from eloledger_model.errors import InputError

if TYPE_CHECKING:
    from eloledger_model.mastery.base import Effort, Model
    from eloledger_model.mastery.practice import Practice

_HOMES = {
    "bkt": "bkt.Bkt",
    "bkt-forget": "bkt.Bkt",
    "afm": "factors.Factors",
    "pfa": "factors.Factors",
    "irt-1pl": "irt.Irt",
    "irt-2pl": "irt.Irt",
    "irt-3pl": "irt.Irt",
    "hlr": "half_life.HalfLife",
    "dkt": "dkt.Dkt",
}
MODELS = tuple(_HOMES)


def kind_of(name: str) -> type[Model]:
    """The class of a model. Only now are its libraries imported."""
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. The models are {', '.join(MODELS)}.")
    module, kind = _HOMES[name].split(".")
    try:
        found: type[Model] = getattr(importlib.import_module(f"{__name__}.{module}"), kind)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise InputError(f"{name} needs PyTorch. Install it with: pip install 'eloledger[dkt]'") from None
    return found


def fit(name: str, practice: Practice, effort: Effort) -> Model:
    kind = kind_of(name)
    if not len(practice):
        raise InputError("There are no attempts to fit a model to.")
    with one_blas_thread():
        return kind.fit(name, practice, effort)


def one_blas_thread() -> AbstractContextManager[object]:
    """Sums that are split between threads differ with their number, and the solvers' are too short to gain by it."""
    limit: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limit
