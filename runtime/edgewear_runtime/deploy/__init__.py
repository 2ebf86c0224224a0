"""The systemd unit and the example configs."""
