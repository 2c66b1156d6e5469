"""The ledger: synced logs, sealed Parquet segments and the hash chain that binds them."""
