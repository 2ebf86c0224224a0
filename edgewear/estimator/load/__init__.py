"""Advice with no model, from counts and from the load. docs/first-day.md says it in plain words.

A pass's numbers become `levels`. The `trend` holds them against the tool's own start, and `work` adds the
counts. Finished `lives` show how far a tool gets, and the `adviser` puts all that in an estimate.
"""
