"""Which node a state folder belongs to. Its `instance` names the session that the broker keeps for it."""

import uuid
from pathlib import Path

import msgspec

from edgewear_runtime.state.store import Store


class Home(msgspec.Struct, frozen=True):
    node: str
    path: str
    cards: frozenset[str]  # the addresses of the network hardware, which a cloned disk does not bring along

    def is_copy_of(self, other: "Home") -> bool:
        elsewhere = bool(self.cards and other.cards) and self.cards.isdisjoint(other.cards)
        return self.node != other.node or elsewhere or (self.path != other.path and Path(other.path).exists())


def instance_of(store: Store, node: str) -> str:
    """A copy gets a session of its own: two nodes with one would each get only some of its messages."""
    cards = (card.parent / "address" for card in Path("/sys/class/net").glob("*/device"))
    home = Home(node, str(store.path.resolve()), frozenset(card.read_text().strip() for card in cards))
    instance, before = store.fact("session", "instance"), store.fact("session", "home")
    if not instance or (before and home.is_copy_of(msgspec.json.decode(before, type=Home))):
        instance = uuid.uuid4().hex[:12].encode()
    store.put("session", "instance", instance)
    store.put("session", "home", msgspec.json.encode(home))
    return instance.decode()
