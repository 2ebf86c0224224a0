"""Networks, fitting, evaluation and reports."""
