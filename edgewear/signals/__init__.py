"""What every stage shares about signals: their names and units, a recording, and a window of it."""
