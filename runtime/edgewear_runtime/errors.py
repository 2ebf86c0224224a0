"""The error for what a peer sent, as opposed to `InputError` for what the user set up."""


class Refusal(Exception):
    """A message is counted under `kind` and skipped. The service goes on."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind
