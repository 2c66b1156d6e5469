"""Builds a new ledger that is what another was at a moment. It appears whole or not at all, and shares no file."""

import tempfile
import time
from pathlib import Path

from eloledger.moments import Moment, stamp_of
from eloledger.records import Location, Progress, Summary, quiet
from eloledger_ledger.chain import Entry
from eloledger_ledger.cut import Cut
from eloledger_ledger.disk import RealDisk
from eloledger_ledger.manifest import CATALOGS
from eloledger_ledger.segments import check_file, read_file
from eloledger_ledger.store import FolderStore, store_at
from eloledger_ledger.writer import Writer
from eloledger_model.errors import DamagedLedgerError, InputError
from eloledger_replay.reading import on_cut
from eloledger_replay.rebuild import Rebuild
from eloledger_replay.verify import verify


def restore(path: Location, new_path: Location, *, until: Moment | None = None, progress: Progress = quiet) -> Summary:
    """Verifies the ledger up to `until`, and copies that much to `new_path`, which must be missing or empty.

    The rule, catalog, untimed flags and voids are those of the moment. Every erasure holds, even a later one.
    """
    through, source, target = stamp_of(until), store_at(path), _vacant(new_path)
    if isinstance(source, FolderStore) and target.is_relative_to(source.root.resolve()):
        raise InputError(f"{new_path} is inside {source}. Name a folder elsewhere.")

    def build(cut: Cut) -> Summary:
        rebuild = Rebuild(cut.manifest.versions)
        finding, _ = verify(cut, rebuild, lambda rows: progress(rows, 2 * len(cut)), through=through)
        if finding:
            raise DamagedLedgerError(finding.message, finding.file)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
            draft = Path(folder, "ledger")
            writer = Writer(FolderStore(draft), time.time_ns, cut.manifest.versions[0])
            _copy_rows(cut, writer, through, progress)
            _copy_controls(cut, writer, through)
            draft.rename(target)
        RealDisk().sync(target.parent)
        return Summary(**vars(rebuild.totals()), head=writer.manifest.head)

    return on_cut(source, build)


def _vacant(path: Location) -> Path:
    store = store_at(path)
    if not isinstance(store, FolderStore):
        raise InputError(f"{path} is not a folder's path.")
    target = store.root.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{path} already exists. Name a new or empty folder.")
    return target


def _copy_rows(cut: Cut, writer: Writer, through: int, progress: Progress) -> None:
    for segment in (segment for segment in cut.manifest.segments if segment.last <= through):
        writer.seal_copy(segment, cut.read(segment))
        progress(segment.rows, 2 * len(cut))
    if rest := list(cut.batches(after=writer.manifest.sealed_through, through=through)):
        writer.seal(rest)
        progress(sum(map(len, rest)), 2 * len(cut))


def _copy_controls(cut: Cut, writer: Writer, through: int) -> None:
    """The entries keep their times, so that the new ledger can be restored in its turn."""
    last = writer.manifest.sealed_through
    for entry in cut.manifest.entries:
        details = {name: value for name, value in entry.body.items() if name not in ("previous", "type", "epoch")}
        if entry.body["type"] == "erase":
            writer.append("erase", **details | {"rewrites": {}, "old_head": writer.manifest.head})
        elif "after" in details and _had_happened(entry, last, through):
            if "file" in details:
                data = check_file(details["file"], read_file(cut.store, details["file"]), details["blake3"])
                details["file"] = f"{CATALOGS}/restored.{entry.number}.parquet"
                writer.store.create(details["file"], [data])
            writer.append(entry.body["type"], **details)


def _had_happened(entry: Entry, last_stamp: int, through: int) -> bool:
    """The rows decide wherever they can, because a clock may step back."""
    return bool(
        entry.body["after"] < last_stamp or (entry.body["after"] == last_stamp and entry.body["time"] <= through)
    )
