"""How the service shows that it is well, or what is wrong."""
