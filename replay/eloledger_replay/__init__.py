"""Rebuilding and verifying ratings from a ledger. Nothing here writes to one."""
