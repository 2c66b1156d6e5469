"""Elo ratings for adaptive learning, with a ledger that replays bit for bit."""
