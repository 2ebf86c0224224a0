"""From messages to finished passes: link, inbox, gateway, assembler, all driven by `intake`."""
