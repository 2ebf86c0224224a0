"""What edgewear writes: to a terminal, to a spreadsheet, and to its own files."""
