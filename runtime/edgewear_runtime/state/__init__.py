"""What outlives a restart: each tool's history, the bundles that score it, and the outbox."""
