"""Clients of the service that a person runs in a terminal."""
