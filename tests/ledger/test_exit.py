import subprocess
import sys

from tests.traffic import attempts

READER = """
import sys, psutil, numpy as np
from eloledger.files.tables.parquet import Parquet
from eloledger_ledger.cut import Cut
from eloledger_ledger.segments import rows_at
from eloledger_ledger.store import store_at

before, cut = psutil.Process().num_threads(), Cut.take(store_at(sys.argv[1]))
[segment] = cut.manifest.segments
assert list(rows_at(segment.file, cut.read(segment), np.array([segment.last])))
assert list(Parquet(cut.store.root / segment.file).pieces([0, 1]))
print(len(cut.manifest.catalog(cut.store)), sum(map(len, cut.batches())), psutil.Process().num_threads() - before)
"""


def test_reading_a_ledger_leaves_no_thread_that_could_abort_the_exit(engine, ledger):
    engine.register_items([{"item_id": "item-0"}])
    engine.submit(attempts(9))
    engine.close()
    read = subprocess.run([sys.executable, "-c", READER, ledger], capture_output=True, text=True, check=True)
    assert read.stdout.split() == ["1", "10", "0"]
