"""Subcommands of `edgewear`, one a module."""
