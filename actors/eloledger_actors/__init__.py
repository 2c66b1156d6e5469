"""The shards that own the ratings, the coordinator that gives them turns, and the runtimes that host them."""
