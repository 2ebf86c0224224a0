"""From what gateways send to frames and events."""
