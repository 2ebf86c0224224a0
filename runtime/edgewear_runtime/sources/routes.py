"""Which topics a config subscribes to, and which machine each message is for."""

from paho.mqtt.client import topic_matches_sub

from edgewear_runtime.config import Config, Machine, is_pattern
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.inbox import Route

DOCUMENTS = ("Current", "Sample")  # of an MTConnect agent's sink: the level between its prefix and a device


def _carried(machine: Machine, follows: bool) -> dict[str, str]:
    return machine.topics() | ({topics.ledger("{machine}"): "ledger"} if follows else {})


def subscriptions(config: Config, follows: bool = False) -> dict[str, int]:
    """Topic filters and their QoS. Frames go at 0, or they would crowd events out of the broker's queue."""
    filters: dict[str, int] = {}
    for name, machine in config.machines.items():
        for pattern, kind in _carried(machine, follows).items():
            topic = pattern.replace("{channel}", "+").replace("{machine}", "+" if is_pattern(name) else name)
            filters[topic] = 0 if kind == "samples" else 1
    for agent in () if follows else config.mtconnect:
        filters |= {f"{agent.prefix}/{kind}/+": 1 for kind in DOCUMENTS if agent.prefix}
    wildcards = [topic for topic in filters if "+" in topic]
    # A broker may send a message once for each filter that it fits.
    return {
        topic: qos
        for topic, qos in filters.items()
        if not any(wide != topic and topic_matches_sub(wide, topic) for wide in wildcards)
    }


def find_route(config: Config, topic: str, follows: bool = False) -> Route | None:
    """None for a topic that is not ours."""
    for key, settings in config.machines.items():
        for pattern, kind in _carried(settings, follows).items():
            if (found := topics.match(pattern, topic)) is None:
                continue
            name, channel = found.get("{machine}", key), found.get("{channel}")
            if config.machine(name) is settings and channel in (None, *settings.samples.channels):
                if not topics.NAME.fullmatch(name):
                    raise Refusal("bad_name", f"{name[:200]!r} cannot name a machine")
                return Route(name, kind, pattern, channel)
    prefix, kind, _ = ["", "", *topic.rsplit("/", 2)][-3:]
    for agent in () if follows else config.mtconnect:
        if agent.prefix == prefix and kind in DOCUMENTS:
            return Route(agent.url, "mtconnect", kind)
    return None


def shared_routes(config: Config) -> dict[str, list[Route]]:
    """For each topic that holds the tags of several machines, all of them."""
    routes: dict[str, list[Route]] = {}
    for name, machine in config.machines.items():
        for pattern, kind in machine.topics().items():
            if "{machine}" not in pattern:
                routes.setdefault(pattern, []).append(Route(name, kind, pattern))
    return {pattern: each for pattern, each in routes.items() if len(each) > 1}
