"""A deterministic fault simulator: the real coordinator, shards and ledger on a simulated clock, network and disk.

python -m eloledger_simulation.faults --seeds 10000      # many seeds
python -m eloledger_simulation.faults --first 42 --story  # one seed, with all that happened in it
"""
