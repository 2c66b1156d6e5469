"""Open-loop load on the real engine, in real time."""
