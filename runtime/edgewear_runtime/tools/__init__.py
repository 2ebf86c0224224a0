"""Tool lives: the ledger, and the estimates and scores that follow from it."""
