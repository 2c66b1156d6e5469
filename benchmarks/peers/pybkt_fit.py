"""Run by `benchmarks/mastery.py`, in pyBKT's own environment: FOLDER MODEL RESTARTS. Prints the seconds of the fit."""

import importlib
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pyBKT.models import Model

importlib.import_module("pyBKT.fit.E_step")  # Only the C++ build has this, and the Python one would be no fair peer.

folder, name, restarts = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
train, test = (pd.read_csv(folder / f"{part}.csv", dtype={"skill_name": str}) for part in ("train", "test"))
model = Model(seed=0, num_fits=restarts)
started = time.perf_counter()
model.fit(data=train, forgets=name == "bkt-forget")
print(time.perf_counter() - started)
np.save(folder / "predicted.npy", model.predict(data=test).sort_values("order_id")["correct_predictions"].to_numpy())
