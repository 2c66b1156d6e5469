"""Synthetic learners, traffic and faults."""
