"""Shows that the broker really carries the service's messages, whatever it acknowledges."""

import time
from collections.abc import Iterator

from edgewear.signals.names import listed
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.link import Link
from edgewear_runtime.mqtt.publisher import Publisher
from edgewear_runtime.state.outbox import Outbox

ECHO_S = 5.0
STATUSES = topics.status("+")
KEPT = "The broker refuses the estimates to"


def unechoed(topic: str) -> str:
    return (
        f"what is sent to {topic} does not come back: the access list must let this login write and read it"
    )


class Access:
    """The service's own status has to come back to it, and the broker has to take its estimates."""

    def __init__(self, link: Link, outbox: Outbox, topic: str, instance: str) -> None:
        self.link, self.outbox, self.topic = link, outbox, topic
        self.echoed_on = 0  # the connection on which the status last came back
        self.awaited_since: float | None = None
        link.publisher = Publisher(link.broker, f"edgewear-{instance}-o", link.on_change)
        link.trusted = False

    @property
    def overdue(self) -> bool:
        since = self.awaited_since
        return self.link.ready and since is not None and time.monotonic() > since + ECHO_S

    @property
    def proven(self) -> bool:
        return self.echoed_on == self.link.connections and not self.overdue

    def sent(self, anew: bool) -> None:
        """A status went out, maybe as the first on its connection."""
        self.awaited_since = (not anew and self.awaited_since) or time.monotonic()
        self.link.trusted = self.proven

    def heard(self) -> None:
        """On the network thread."""
        proven, self.echoed_on, self.awaited_since = self.proven, self.link.connections, None
        self.link.trusted = True
        if not proven:
            self.link.on_change()

    def faults(self) -> Iterator[str]:
        """What keeps the service from working."""
        link = self.link
        if link.trouble or self.overdue:
            yield f"The broker at {link.broker.url}: {link.trouble or unechoed(self.topic)}"
        if refused := self.outbox.refused.copy():
            why = next(iter(refused.values()))
            yield f"{KEPT} {listed(refused, 3)}: {why}. They are kept, and tried again"
        shut = [topic in link.subscriber.refused for topic in link.subscriptions if topic != STATUSES]
        if shut and all(shut):
            yield "The broker refuses the subscriptions of every machine"

    def remarks(self) -> Iterator[str]:
        """What shuts out only some machines."""
        if refused := self.link.subscriber.refused:
            yield f"The broker refuses the subscription to {listed(refused, 12)}. It is tried again"
