"""The commands that take something back: a broken item's effect, or a child's data."""

import click

from eloledger.cli import options
from eloledger.cli.opening import open_existing
from eloledger.cli.output import show, show_json


@click.command()
@options.ledger
@click.argument("item")
@options.as_json
def void(ledger: str, item: str, as_json: bool) -> None:
    """Retire a broken item for good, and take back its effect on every rating.

    No stored result changes. New answers to the item are refused. If this is interrupted, run it again.
    """
    with open_existing(ledger) as engine:
        voided = engine.void(item)
    if as_json:
        return show_json(voided)
    moved = {"learners adjusted": voided.learners_adjusted, "items adjusted": voided.items_adjusted}
    return show(f"{item!r} is void, and its {voided.answers:,} answers no longer bear on any rating.", moved)


@click.command()
@options.ledger
@click.argument("learner")
@options.as_json
def erase(ledger: str, learner: str, as_json: bool) -> None:
    """Remove a learner from every file of a ledger. This cannot be undone.

    Nobody else's rating changes, and the learner's id is refused from now on. Keep the receipt beside your heads.
    If this is interrupted, run it again.
    """
    from eloledger.moments import as_text

    with open_existing(ledger) as engine:
        receipt = engine.erase(learner)
    if as_json:
        return show_json(receipt)
    done = f"{receipt.rows:,} rows were made anonymous" if receipt.rows else "NO ROW HAD THIS ID, so check its spelling"
    facts = {"learner's key": receipt.learner_key, "erased at": as_text(receipt.erased_at)}
    heads = {"old head": receipt.old_head, "new head": receipt.new_head}
    return show(f"{done}. The id is refused from now on.", facts | heads)
