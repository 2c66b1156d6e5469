"""The columns of an attempt, of a catalog item and of a ledger row."""

import pyarrow as pa

from eloledger_model.state import Step

ATTEMPT = pa.schema(
    {
        "attempt_id": pa.string(),
        "learner_id": pa.string(),
        "item_id": pa.string(),
        "correct": pa.bool_(),
        "skill_ids": pa.list_(pa.string()),
        "timestamp": pa.timestamp("us", "UTC"),
        "response_time_ms": pa.float64(),
        "time_limit_ms": pa.float64(),
        "input_method": pa.string(),
        "hint_used": pa.bool_(),
        "gave_up": pa.bool_(),
        "option_count": pa.int16(),
        "session_id": pa.string(),
        "sequence_index_in_session": pa.int64(),
        "selection": pa.string(),
    }
)
"""What a caller gives."""

REQUIRED = ("attempt_id", "learner_id", "item_id", "correct")

CATALOG = pa.schema(
    {
        "item_id": pa.string(),
        "skill_ids": pa.list_(pa.string()),
        "scale": pa.string(),
        "level": pa.string(),
        "difficulty": pa.float64(),
        "time_limit_ms": pa.float64(),
        "a": pa.float64(),
        "option_count": pa.int16(),
        "untimed": pa.bool_(),
        "retired": pa.bool_(),
    }
)
"""What an author says of an item. Only `item_id` is required."""

STEP = pa.schema({name: pa.float32() if "error" in name else pa.float64() for name in Step._fields})
"""What the rule computed."""

CONTEXT = pa.schema(
    {
        "recorded_at": pa.int64(),
        "kind": pa.string(),
        "rule_version": pa.int32(),
        "scale": pa.string(),
        "discrimination": pa.float64(),
        "untimed": pa.bool_(),
        "filled": pa.int8(),
        "state": pa.list_(pa.float64()),
    }
)
"""What the engine adds, so that a row can be rated again without the catalog."""

ROW = pa.schema([*ATTEMPT, *STEP, *CONTEXT])

NAMES = ("learner_id", "item_id", "skill_ids", "input_method", "session_id", "selection", "scale", "kind")
"""The columns of text that comes again and again."""

FILLABLE = ("skill_ids", "time_limit_ms", "option_count")
"""Bit n of `filled` says that the nth of these came from the catalog and not from the caller."""

KINDS = ("attempt", "erased", "item_adjustment", "learner_adjustment", "skill_adjustment")
"""An attempt is rated. Every other kind sets a state: an item's from its `_after` columns, a learner's from `state`."""
