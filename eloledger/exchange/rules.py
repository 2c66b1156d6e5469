"""A rule and its constants as one cell of a table: `classic`, or `classic k_max=100.0`."""

from eloledger.exchange.arithmetic import RECOMPUTABLE
from eloledger.intake.rules import shown
from eloledger_model.errors import InputError
from eloledger_model.settings import Settings


def spelled(settings: Settings) -> str:
    """Only the constants that differ from the rule's defaults are named, and only if an audit can use them."""
    if settings.rule not in RECOMPUTABLE:
        return settings.rule
    usual = Settings(settings.rule).constants
    changed = [f"{name}={value!r}" for name, value in settings.constants.items() if value != usual[name]]
    return " ".join([settings.rule, *changed])


def parsed(text: str) -> Settings | None:
    """None for a rule that a table's columns are not enough to recompute."""
    name, *pairs = text.lower().split() or [""]
    if name not in RECOMPUTABLE:
        return None
    try:
        return Settings(name, {key: float(value) for key, _, value in (pair.partition("=") for pair in pairs)})
    except ValueError as error:
        raise InputError(f"cannot read the rule {shown(text)}: {error}") from None
