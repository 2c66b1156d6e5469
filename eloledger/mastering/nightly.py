"""Keeps a served ledger's mastery results fresh, by a durable alarm.

The alarm only asks whether the results are from before the last appointed time. So it also makes up for a night
when the server was down, and for an erasure, which deletes them.
"""

import logging
from datetime import datetime, time, timedelta

from eloledger.engine import Engine
from eloledger.mastering.batch import refresh
from eloledger.mastering.models import effort_of
from eloledger.service.logs import event
from eloledger_actors.on_ray.tasks import map_on_ray
from eloledger_ledger.derived import mastery_file, written_ns
from eloledger_ledger.manifest import Manifest
from eloledger_model.mastery.base import RESTARTS

ALARM = "nightly mastery"
LOOK_EVERY = timedelta(minutes=15)


def run_nightly(engine: Engine, at: time, model: str, *, on_ray: bool) -> None:
    """`at` is in local time. With `on_ray`, BKT's skills are fitted as Ray tasks."""
    store, effort = engine.session.setup.store, effort_of(0, RESTARTS)
    effort = effort._replace(spread=map_on_ray) if on_ray else effort

    def ring(_: str) -> None:
        now = datetime.now()
        appointed = datetime.combine(now.date() - timedelta(days=now.time() < at), at)
        file = mastery_file(store, len(Manifest.read(store).erased))
        if file is None or written_ns(file) / 1e9 < appointed.timestamp():
            engine.head()  # Seals the logs, so that the head on the results covers what they were made from.
            done, _data = refresh(store, model, effort)
            event(logging.INFO, "mastery worked out", model=model, attempts=done.attempts, head=done.head)
        engine.set_alarm(ALARM, min(appointed + timedelta(days=1), datetime.now() + LOOK_EVERY))

    engine.set_alarm(ALARM, datetime.now())
    engine.on_alarm(ring, ALARM)
