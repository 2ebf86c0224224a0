"""Notices when another service on the broker serves one of this service's machines."""

from collections.abc import Collection

import msgspec

MOST_NODES = 1000
MOST_BYTES = 1 << 20


class Claim(msgspec.Struct):
    """The part of a status message that matters here."""

    state: str
    instance: str = ""
    machines: frozenset[str] = frozenset()


class Claims:
    def __init__(self, instance: str) -> None:
        self.instance = instance
        self.others: dict[str, frozenset[str]] = {}

    def hear(self, topic: str, payload: bytes, own: Collection[str]) -> None:
        """A node's next status shows machines that we took on since."""
        try:
            claim = msgspec.json.decode(payload[:MOST_BYTES], type=Claim)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            claim = Claim("unreadable")
        if claim.instance != self.instance:
            node = topic.split("/")[-2]
            shared = (
                frozenset(name for name in claim.machines if name in own) if claim.state == "online" else None
            )
            others = {key: value for key, value in self.others.items() if key != node}
            self.others = others | {node: shared} if shared and len(others) < MOST_NODES else others

    def conflicts(self) -> dict[str, list[str]]:
        """The machines claimed twice, by the other node that claims them."""
        return {node: sorted(machines) for node, machines in self.others.items()}
