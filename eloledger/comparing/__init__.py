"""What makes `evaluate` a fair comparison: the same rows for every model, intervals, and a watch for leaks."""
