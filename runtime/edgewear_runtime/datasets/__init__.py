"""Making data sets for training, from live streams or from long recordings."""
