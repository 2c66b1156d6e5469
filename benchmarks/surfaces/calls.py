"""The Python calls. One that can be repeated is timed after a first call has loaded its code."""

import statistics
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from harness import seconds

import eloledger
from surfaces import QUERY, Sample, Timing

_REPEATS = 9


def timings(sample: Sample) -> Iterator[Timing]:
    sample.write_ledger()
    yield from _on_files(sample)
    opened = []
    yield Timing("open", seconds(lambda: opened.append(eloledger.open(sample.ledger, runtime=sample.runtime))))
    with opened[0] as engine:
        yield from _on_engine(sample, engine)
        yield Timing("close", seconds(engine.close))


def _on_files(sample: Sample) -> Iterator[Timing]:
    small = Sample(sample.beside("small") / "ledger", sample.workload, min(sample.rows, 1000), sample.runtime)
    small.write_ledger()
    for (name, per_row, load), (_, _, call) in zip(_file_calls(small), _file_calls(sample), strict=True):
        load()
        yield Timing(name, seconds(call), per_row)


def _file_calls(sample: Sample) -> list[tuple[str, bool, Callable[[], object]]]:
    ledger, learner, log = sample.ledger, sample.learner, sample.write_csv()
    export, model, test = sample.beside("export.parquet"), sample.beside("model"), sample.workload.learners == 1
    return [
        ("import_file", True, lambda: eloledger.import_file(sample.beside("imported"), log)),
        ("replay", True, lambda: eloledger.replay(ledger)),
        ("sql", True, lambda: eloledger.sql(ledger, QUERY)),
        ("report", True, lambda: eloledger.report(ledger, sample.beside("report.html"))),
        ("export", True, lambda: eloledger.export(ledger, export)),
        ("audit", True, lambda: eloledger.audit(export)),
        ("what_if", True, lambda: eloledger.what_if(ledger, rule="classic")),
        ("restore", True, lambda: eloledger.restore(ledger, sample.beside("restored"))),
        ("evaluate", True, lambda: eloledger.evaluate(log, models=["steady"], test=log if test else None)),
        ("fit, save", True, lambda: eloledger.fit("bkt", ledger).save(model)),
        ("load_model, predict", True, lambda: eloledger.load_model(model).predict(ledger)),
        ("mastery", True, lambda: eloledger.mastery(ledger)),
        ("progress", False, lambda: eloledger.progress(ledger, learner)),
        ("explain", False, lambda: eloledger.explain(ledger, learner_id=learner)),
        ("status", False, lambda: eloledger.status(ledger)),
    ]


def _on_engine(sample: Sample, engine: eloledger.Engine) -> Iterator[Timing]:
    learner, item, fresh = sample.learner, sample.item, sample.new_attempts(10 * _REPEATS).to_pylist()
    learners = sample.new_attempts(1000)["learner_id"].to_pylist()
    repeated = {
        "submit of one": lambda: engine.submit([fresh.pop()]),
        "submit_independent of one": lambda: engine.submit_independent([fresh.pop()]),
        "submit_later of one": lambda: engine.submit_later([fresh.pop()]).result(),
        "answer": lambda: engine.answer(fresh.pop()),
        "next_items": lambda: engine.next_items(learner),
        "next_items of a skill": lambda: engine.next_items(learner, skill=sample.skill),
        "next_items_for 1,000": lambda: engine.next_items_for(learners),
        "learner": lambda: engine.learner(learner),
        "items, one": lambda: engine.items([item]),
        "items, all": engine.items,
        "register_items, one": lambda: engine.register_items([{"item_id": item, "level": fresh.pop()["attempt_id"]}]),
        "set_untimed": lambda: engine.set_untimed([learner]),
        "set_alarm": lambda: engine.set_alarm("benchmark", datetime(2200, 1, 1, tzinfo=UTC)),
        "get_alarm": lambda: engine.get_alarm("benchmark"),
        **{name: getattr(engine, name) for name in ("settings", "digest", "head", "summary", "shards")},
    }
    for name, call in repeated.items():
        first, *later = (seconds(call) for _ in range(_REPEATS))
        yield Timing(name, statistics.median(later), notes=[f"the first took {first * 1000:,.1f} ms"])
    yield Timing("set_trial", seconds(engine.set_trial, 0.5))
    yield Timing("compare_arms", min(seconds(eloledger.compare_arms, sample.ledger) for _ in range(2)))
    engine.set_trial(0)
    yield Timing("change_rule", seconds(engine.change_rule, "classic"))
    yield Timing("retire_items", seconds(engine.retire_items, [item]))
    yield Timing("void", seconds(engine.void, item), per_row=True)
    yield Timing("erase", seconds(engine.erase, learner), per_row=True)
