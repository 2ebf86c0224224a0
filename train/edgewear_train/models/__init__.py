"""The kinds of model that can be trained, and the baselines that they must beat."""
