"""Retiring a node: its retained status and estimates, and the session in which its events pile up."""

import contextlib
from collections.abc import Iterator, Sequence

import msgspec
from paho.mqtt.client import MQTTMessage

from edgewear.errors import InputError
from edgewear.signals.names import listed
from edgewear_runtime.monitoring.claims import Claim
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import ANSWER_S, Broker
from edgewear_runtime.terminal.retained import caught_up


def retire(broker: Broker, node: str, machines: Sequence[str] = ()) -> str:
    """Returns what was done. The estimates of a machine that another node has taken over stay."""
    retained = _retained(broker)
    nodes = dict(_claims(retained))
    if not (own := nodes.pop(topics.checked(node, "node"), None)):
        raise InputError(
            f"the broker knows no node {node!r}" + f"; it knows {listed(list(nodes))}" * bool(nodes)
        )
    if own.state == "online":
        raise InputError(f"node {node} is online: stop its service first")
    served = set(machines or own.machines) - {name for other in nodes.values() for name in other.machines}
    estimates = [topic for topic in retained if topic.endswith("/wear") and topic.split("/")[3] in served]
    if not (machines or own.machines) and own.state == "offline" and (loose := _unclaimed(retained, nodes)):
        raise InputError(
            f"node {node} went down without saying which machines it served: name them with --machine. "
            f"No other node lists {listed(loose, 20)}"
        )
    # A connection that asks for a clean session ends the one that the broker kept under its id.
    shared = own.instance in (other.instance for other in nodes.values())
    with broker.session(client_id="" if shared else f"edgewear-{own.instance}") as client:
        for topic in (*estimates, topics.status(node)):
            client.publish(topic, b"", qos=1, retain=True).wait_for_publish(ANSWER_S)
    if left := sorted(_retained(broker).keys() & {*estimates, topics.status(node)}):
        raise InputError(f"the broker did not let this login clear {left[0]}: use the service's login")
    of = f", and the estimates of {listed(sorted({topic.split('/')[3] for topic in estimates}))}" * bool(
        estimates
    )
    return f"Retired node {node}: cleared its status and its session{of}."


def _retained(broker: Broker) -> dict[str, bytes]:
    heard: list[MQTTMessage] = []
    with caught_up(broker, [topics.status("+"), topics.wear("+", "+")], heard.append):
        return {each.topic: bytes(each.payload) for each in heard if each.retain}


def _claims(retained: dict[str, bytes]) -> Iterator[tuple[str, Claim]]:
    for topic, payload in retained.items():
        if topic.endswith("/status"):
            with contextlib.suppress(msgspec.MsgspecError, ValueError, RecursionError):
                yield topic.split("/")[-2], msgspec.json.decode(payload, type=Claim)


def _unclaimed(retained: dict[str, bytes], nodes: dict[str, Claim]) -> list[str]:
    machines = {topic.split("/")[3] for topic in retained if topic.endswith("/wear")}
    return sorted(machines - {name for node in nodes.values() for name in node.machines})
