"""Past tool lives: kept by the service as the ledger changes, and read by `history` and `retrain`."""
