"""Why a rating or a difficulty is what it is: its steps, from the stored rows."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from eloledger import arguments
from eloledger.records import Location
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_model.columns import columns_of
from eloledger_model.errors import InputError
from eloledger_replay.reading import on_cut
from eloledger_replay.search import latest_rows
from eloledger_replay.terms import terms_of

_COLUMNS = [
    *("recorded_at", "kind", "attempt_id", "learner_id", "item_id", "scale", "skill_ids", "selection", "rule_version"),
    *("correct", "response_time_ms", "time_limit_ms", "untimed", "hint_used", "gave_up", "option_count"),
    *("raw_score", "p_correct", "k_factor_used", "k_factor_item"),
    *("learner_rating_before", "learner_rating_after", "item_difficulty_before", "item_difficulty_after"),
]


@dataclass(frozen=True)
class Explanation:
    total_steps: int
    rating_per: str
    steps: pa.Table
    """The latest, oldest first. For an attempt, `rating_change` is `k_factor_used × weight × (score − expected)`."""


def explain(
    path: Location,
    *,
    learner_id: str | None = None,
    item_id: str | None = None,
    attempt_id: str | None = None,
    last: int | None = 20,
) -> Explanation:
    """The steps that match every id given. `last=None` gives them all. The ledger may be in use."""
    given = {"attempt_id": attempt_id, "learner_id": learner_id, "item_id": item_id}
    ids = {name: arguments.ids(name, [text])[0].as_py() for name, text in given.items() if text is not None}
    if not ids:
        raise InputError("Name a learner, an item or an attempt to explain.")
    most = None if last is None else arguments.whole_number("last", last, 1, 10**12)

    def run(cut: Cut) -> Explanation:
        rows, total = latest_rows(cut, ids, _COLUMNS, most)
        if not total:
            raise InputError(f"No row has {' and '.join(f'the {name} {text!r}' for name, text in ids.items())}.")
        versions, columns = cut.manifest.versions, columns_of(rows)
        columns["rule"] = pa.array([settings.rule for settings in versions]).take(rows["rule_version"])
        columns |= {name: pa.array(values, from_pandas=True) for name, values in terms_of(rows, versions).items()}
        for change, value in (("rating_change", "learner_rating"), ("difficulty_change", "item_difficulty")):
            columns[change] = pc.subtract(rows[f"{value}_after"], rows[f"{value}_before"])
        return Explanation(total, versions[0].rating_per, pa.table(columns))

    return on_cut(store_at(path), run)
