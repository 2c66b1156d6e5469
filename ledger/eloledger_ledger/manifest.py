"""What a chain adds up to: the ledger's segments, rules, catalog files and erasures."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from eloledger_ledger.chain import Entry, read_chain
from eloledger_ledger.head import Sums, head_of
from eloledger_ledger.rows import conform, one_batch
from eloledger_ledger.schema import CATALOG
from eloledger_ledger.segments import Segment, check_file, parquet_in, read_file
from eloledger_ledger.store import Store
from eloledger_model.errors import InputError
from eloledger_model.settings import Settings
from eloledger_model.trial import Trial

FORMAT = 1
CATALOGS = "catalog"


@dataclass
class Manifest:
    entries: list[Entry] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    versions: list[Settings] = field(default_factory=list)
    """A row's `rule_version` indexes this."""
    erased: list[str] = field(default_factory=list)
    """Learners' keys, in hex."""
    untimed: set[str] = field(default_factory=set)
    trial: Trial | None = None
    adopted_epoch: int = 0
    """Whatever counted in the logs of earlier epochs has been sealed."""
    head: str = ""
    """That of the last entry that changed anything. Merely opening a ledger leaves it as it is."""
    heads: list[str] = field(default_factory=list)
    """One for each entry."""
    _sums: Sums = field(default_factory=Sums)

    @classmethod
    def read(cls, store: Store) -> Manifest:
        manifest = cls()
        for entry in read_chain(store):
            manifest.apply(entry)
        return manifest

    @property
    def sealed_through(self) -> int:
        return self.segments[-1].last if self.segments else 0

    def apply(self, entry: Entry) -> None:
        body = entry.body
        if body.get("format", FORMAT) > FORMAT:
            raise InputError(f"This ledger has format {body['format']}, which needs a newer eloledger.")
        self._sums = self._sums.plus(entry)
        self.heads.append(head_of(entry, self._sums))
        self.entries.append(entry)
        match body["type"]:
            case "create" | "settings":
                self.versions.append(Settings(**body["settings"]))
            case "seal":
                self.segments.append(Segment(**body["segment"]))
            case "compact":
                self.segments[-len(body["replaces"]) :] = [Segment(**body["segment"])]
            case "erase":
                rewritten = {file: Segment(**segment) for file, segment in body["rewrites"].items()}
                self.segments[:] = [rewritten.get(segment.file, segment) for segment in self.segments]
                self.erased.append(body["learner"])
                self.untimed.discard(body["learner"])
            case "untimed":
                (self.untimed.update if body["untimed"] else self.untimed.difference_update)(body["learners"])
            case "trial":
                self.trial = Trial(body["share"], body["salt"]) if body["share"] else None
            case "adopt":
                self.adopted_epoch = body["epoch"]
        if body["type"] not in ("open", "adopt"):
            self.head = self.heads[-1]

    def events(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.body["type"] == kind]

    def compactable(self) -> list[Segment]:
        """The small segments at the ledger's end. No others are ever merged."""
        start = len(self.segments)
        while start and self.segments[start - 1].small:
            start -= 1
        return self.segments[start:]

    def catalog(self, store: Store) -> pa.RecordBatch:
        """The latest description of each registered item."""
        tables = [CATALOG.empty_table()]
        for _, _, body in self.events("catalog"):
            data = check_file(body["file"], read_file(store, body["file"]), body["blake3"])
            tables.append(parquet_in(data).read(use_threads=False).cast(CATALOG))
        described = conform(one_batch(pa.concat_tables(tables)), CATALOG)
        item = described["item_id"].dictionary_encode()
        latest = np.zeros(len(item.dictionary), np.int64)
        np.maximum.at(latest, item.indices.to_numpy(), np.arange(len(item)))
        return described.take(latest)
