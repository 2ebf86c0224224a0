"""The HTTP outlet: the live page, /metrics and /healthz."""
