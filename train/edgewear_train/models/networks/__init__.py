"""The two published networks, their baselines and ablations, and the loop that trains them all."""
