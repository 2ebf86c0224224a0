"""Recordings and sheets saved as text."""
