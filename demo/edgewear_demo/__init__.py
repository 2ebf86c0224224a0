"""The demo. It uses all three stages, so it stands above them."""
