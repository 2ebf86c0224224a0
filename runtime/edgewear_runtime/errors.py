"""The error for what a peer sent, as opposed to `InputError` for what the user set up."""


class Refusal(Exception):
    """A message is counted under `kind` and skipped. The service goes on."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind

    @classmethod
    def ambiguous(cls, tool: str) -> "Refusal":
        detail = f"this could be tool {tool} before or after its replacement: name `life` and `pass`"
        return cls("ambiguous_measurement", detail)
