"""From frames and events to passes."""
