"""MTConnect: which of an agent's items are our tags, its documents, and following it over HTTP."""
