"""The command that tells a rating's steps in words."""

from collections.abc import Iterator
from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import show_json


@click.command()
@options.ledger
@click.option("--learner", "learner_id", metavar="ID", help="This learner's steps.")
@click.option("--item", "item_id", metavar="ID", help="This item's steps.")
@click.option("--attempt", "attempt_id", metavar="ID", help="One attempt. Add --learner if others have the same id.")
@click.option("--last", default=20, metavar="N", help="How many of the latest steps.")
@click.option("--all", "everything", is_flag=True, help="Every step, from the first.")
@options.as_json
def explain(ledger: str, last: int, everything: bool, as_json: bool, **ids: Any) -> None:
    """Show why a rating or a difficulty is what it is, step by step."""
    found = eloledger.explain(ledger, last=None if everything else last, **ids)
    if as_json:
        return show_json({**vars(found), "steps": found.steps.to_pylist()})
    if len(found.steps) < found.total_steps:
        click.echo(f"The last {len(found.steps):,} of {found.total_steps:,} steps. --all shows the others.")
    for steps in found.steps.to_batches(1024):
        click.echo("\n".join(line for step in steps.to_pylist() for line in _lines(step, found.rating_per)))
    return None


def _lines(step: dict[str, Any], rating_per: str) -> Iterator[str]:
    """Ids are quoted, so that none can pass for a line of ours."""
    from eloledger.moments import as_text

    yield f"{as_text(step['recorded_at'])[:19]}Z  {_event(step)}"
    if step["rating_change"] is not None:
        scope = {"domain": step["scale"], "skill": next(iter(step["skill_ids"] or ()), None)}.get(rating_per)
        move = _move("rating", step["learner_rating_before"], step["learner_rating_after"])
        yield move + (_arithmetic(step) if step["kind"] == "attempt" else "") + (f"  in {scope!r}" if scope else "")
    if step["difficulty_change"] is not None:
        move = _move("difficulty", step["item_difficulty_before"], step["item_difficulty_after"])
        yield move + (f"   K {step['k_factor_item']:.1f}" if step["kind"] == "attempt" else "")


def _event(step: dict[str, Any]) -> str:
    learner, item = repr(step["learner_id"]), repr(step["item_id"])
    if step["kind"] == "erased":
        return f"a learner who has been erased answered {item}"
    if step["kind"] != "attempt":
        cause = {"void": "a void", None: "the catalog"}.get(step["selection"], "an adjustment")
        return f"{cause} moved {item if step['item_id'] else learner}"
    how = "gave up on" if step["gave_up"] else "was right on" if step["correct"] else "was wrong on"
    timed = step["raw_score"] is not None
    time = f"in {step['response_time_ms'] / 1000:.1f} of {step['time_limit_ms'] / 1000:g} s" if timed else "untimed"
    notes = f"attempt {step['attempt_id']!r}, {step['rule']}, {step['p_correct']:.0%} predicted"
    return f"{learner} {how} {item}{' with a hint' * bool(step['hint_used'])}, {time} ({notes})"


def _move(name: str, before: float, after: float) -> str:
    return f"  {name:<10} {before:7.1f} → {after:7.1f} {after - before:+7.1f}"


def _arithmetic(step: dict[str, Any]) -> str:
    weight = "" if step["weight"] == 1 else f" × weight {step['weight']:.2f}"
    return f" = K {step['k_factor_used']:.1f}{weight} × (score {step['score']:.3f} − expected {step['expected']:.3f})"
