"""The commands that tend a ledger's items and rule."""

from pathlib import Path
from typing import Any

import click

from eloledger.cli import options
from eloledger.cli.opening import open_existing, open_or_create
from eloledger.cli.output import show, show_json


@click.command()
@options.ledger
@click.argument("file", type=options.FILE)
@options.table_options
@options.rule_options
@options.as_json
def register(ledger: str, file: Path, as_json: bool, **given: Any) -> None:
    """Add, update or retire the items in a file.

    FILE has item_id, and any of skill_ids, scale, level, difficulty, time_limit_ms, a, option_count, untimed and
    retired. An empty cell leaves a field as it is. A missing LEDGER is created.
    """
    from eloledger.files import read_items

    settings = options.take_settings(given)
    items = read_items(file, **given)
    with open_or_create(ledger, **settings) as engine:
        changed = engine.register_items(items)
    if as_json:
        return show_json({"listed": len(items), "changed": changed, "fields": items.column_names})
    return show(f"{changed:,} of {len(items):,} items were new or changed.", {"read": ", ".join(items.column_names)})


@click.command("next")
@options.ledger
@click.argument("learner")
@click.option("--count", default=1, metavar="N", help="How many items.")
@click.option("--skill", metavar="ID", help="Only items with this skill.")
@click.option("--scale", metavar="NAME", help="Only items of this scale.")
@click.option("--seed", default=0, metavar="N", help="Another seed gives other items.")
@options.as_json
def next_(ledger: str, learner: str, as_json: bool, **choice: Any) -> None:
    """Choose a learner's next items."""
    with open_existing(ledger) as engine:
        items = engine.next_items(learner, **choice)
    if as_json:
        return show_json({"items": items})
    headline = "Next:" if items and items[0].in_band else "The bank has nothing in this learner's 70–80% band."
    return show(headline, {item.item_id: f"{item.p_correct:.0%} likely right ({item.selection})" for item in items})


@click.command()
@options.ledger
@options.rule_options
@options.as_json
def rule(ledger: str, as_json: bool, **given: Any) -> None:
    """Show a ledger's rule and constants, or change them from now on."""
    from eloledger_ledger.cut import Cut
    from eloledger_ledger.store import store_at

    changes = options.take_settings(given)
    if any(changes.values()):
        with open_existing(ledger) as engine:
            engine.change_rule(**changes)
    settings = Cut.take(store_at(ledger)).manifest.versions[-1]
    if as_json:
        return show_json(settings)
    constants = {name: f"{value:g}" for name, value in settings.constants.items()}
    return show(f"The rule is {settings.rule}, with one rating per {settings.rating_per}.", constants)
