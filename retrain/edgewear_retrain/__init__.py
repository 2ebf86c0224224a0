"""Closes the loop: trains on what the service has kept, and hands better bundles back to it."""
