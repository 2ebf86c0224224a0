"""Brokers that refuse, swallow or limit: Mosquitto, behind a relay where it has to be stricter than it is."""

import signal
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from click.testing import CliRunner

import rig
from edgewear_runtime.cli import main
from edgewear_runtime.events import Event
from edgewear_runtime.monitoring import access, health
from edgewear_runtime.mqtt import link, topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.service import Service
from edgewear_runtime.state import outbox

pytestmark = pytest.mark.skipif(not rig.MOSQUITTO, reason="Mosquitto is not installed")
CONNECT, SUBSCRIBE, SUBACK = 1, 8, 9
RELEASED = """
topic read edgewear/v1/machines/+/samples
topic read edgewear/v1/machines/+/events
topic write edgewear/v1/machines/+/replies
topic write edgewear/v1/machines/{}/tools/+/wear
topic write edgewear/v1/nodes/n/status
topic read edgewear/v1/nodes/+/status
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_S", 0.1)
    monkeypatch.setattr(link, "RETRY_S", 0.1)
    monkeypatch.setattr("edgewear_runtime.monitoring.status.ECHO_S", 0.1)


@pytest.fixture
def guarded(tmp_path):
    """A broker whose `allow` sets the rights of the service, and whose `listener` may do anything."""
    (acl := tmp_path / "acl").write_text("user all\ntopic readwrite #\n")
    with rig.Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker:

        def allow(rights):
            acl.write_text(f"{rights}\nuser all\ntopic readwrite #\n")
            broker.process.send_signal(signal.SIGHUP)

        broker.allow, broker.listener = allow, (listener := rig.Listener())
        with Broker(broker.url, "all").session([topics.wear("+", "+")], listener.hear) as listener.client:
            yield broker


class Relay:
    """Notes connections and subscriptions, refuses the filters that hold `shut`, and may know no MQTT 5.

    It then answers a client that speaks that with the bytes of `knows_5`, and hangs up.
    """

    def __init__(self, port, knows_5=True):
        self.port, self.knows_5, self.shut, self.hangs_up = port, knows_5, None, False
        self.connects, self.requests, self.ignores = [], [], 0  # so many connections get no answer
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"

    @contextmanager
    def open(self):
        threading.Thread(target=self.accept, daemon=True).start()
        with self.server:
            yield self
            self.server.shutdown(socket.SHUT_RDWR)

    def accept(self):
        with suppress(OSError):
            while near := self.server.accept()[0]:
                far, asked = socket.create_connection(("127.0.0.1", self.port)), {}
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self.carry, args=[*ends, asked], daemon=True).start()

    def carry(self, source, sink, asked):
        with source, source.makefile("rb") as stream, suppress(OSError):
            while head := stream.read(2):
                while head[-1] & 0x80:
                    head += stream.read(1)
                body = stream.read(sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1:])))
                if (kind := head[0] >> 4) == CONNECT:
                    self.connects.append((body[6], time.monotonic()))
                    asked["head"] = 3 if body[6] == 5 else 2  # a packet's id, and that it has no properties
                    if self.ignores:
                        self.ignores -= 1
                        continue
                    if body[6] == 5 and self.knows_5 is not True:
                        source.sendall(self.knows_5)
                        break
                elif kind == SUBSCRIBE:
                    filters, rest = asked.setdefault(body[:2], []), body[asked["head"] :]
                    while rest:
                        size = int.from_bytes(rest[:2], "big")
                        filters.append(rest[2 : 2 + size])
                        rest = rest[3 + size :]
                    self.requests.append(filters)
                    if self.hangs_up:
                        break
                elif kind == SUBACK and self.shut:
                    grants = zip(asked[body[:2]], body[asked["head"] :], strict=True)
                    body = body[: asked["head"]] + bytes(
                        0x80 if self.shut in topic else qos for topic, qos in grants
                    )
                sink.sendall(head + body)
            sink.shutdown(socket.SHUT_RDWR)


def ask(flag, tmp_path):
    return CliRunner().invoke(main, ["--config", str(tmp_path / "edgewear.toml"), flag])


def replace(service, machine):
    service.submit(machine, Event(f"{machine}-{time.monotonic()}", "tool_replaced", tool="T1"))


def problems(service, words):
    return rig.wait_until(lambda: [each for each in service.status().get("problems", ()) if words in each])


def ails(service, words):
    """The health check's file is written after the status has changed."""
    rig.wait_until(lambda: words in (health.ailment(service.state_dir) or ""))


@pytest.mark.parametrize("knows_5", [True, b"\x20\x02\x00\x01"])
def test_a_login_that_may_do_nothing_fails_and_keeps_its_estimates(
    guarded, configure, tmp_path, knows_5, monkeypatch
):
    monkeypatch.setattr(access, "ECHO_S", 1.0)
    with (
        Relay(guarded.port, knows_5).open() as relay,
        rig.running(Service(configure(url=relay.url))) as service,
    ):
        for _ in range(3):
            replace(service, "mill")
        problems(service, "does not come back")
        ails(service, "does not come back")
        for flag in ("--check", "--health"):
            assert (answer := ask(flag, tmp_path)).exit_code and "access list" in answer.output
        rig.wait_until(lambda: service.status()["outbox"] >= 3)
        assert not service.healthy()

        guarded.allow(RELEASED.format("+"))
        rig.wait_until(lambda: service.healthy() and not service.store.outbox_count)
        rig.wait_until(
            lambda: not ask("--health", tmp_path).exit_code and not ask("--check", tmp_path).exit_code
        )
        rig.wait_until(lambda: [each["life"] for each in guarded.listener.estimates][-3:] == [1, 2, 3])


def test_refused_estimates_wait_and_hold_up_no_other_machine(guarded, configure, tmp_path):
    guarded.allow(RELEASED.format("lathe"))
    heard = guarded.listener.estimates
    with rig.running(Service(configure(url=guarded.url))) as service:
        rig.wait_until(service.healthy)
        for machine in ["mill"] * 25 + ["lathe"]:
            replace(service, machine)
        assert topics.wear("mill", "T1") in problems(service, "refuses the estimates")[0]
        rig.wait_until(lambda: heard and service.store.outbox_count == 25)
        assert [each["machine"] for each in heard] == ["lathe"]
        ails(service, "refuses the estimates")
        for flag in ("--check", "--health"):
            assert (answer := ask(flag, tmp_path)).exit_code and "Not authorized" in answer.output

        guarded.allow(RELEASED.format("+"))
        rig.wait_until(lambda: service.healthy() and not service.store.outbox_count)
        rig.wait_until(lambda: [each["life"] for each in heard][-25:] == list(range(1, 26)))


def test_a_refused_subscription_shuts_out_only_its_machine(mosquitto, configure, listener, tmp_path):
    machines = "".join(f"[machines.m{number}]\n" for number in range(7))
    with Relay(mosquitto.port).open() as relay:
        relay.shut = b"/m3/"
        with rig.running(Service(configure(machines, relay.url))) as service:
            (problem,) = problems(service, "refuses the subscription")
            assert topics.events("m3") in problem and "/m4/" not in problem
            rig.Mill(listener.client, (), "m6").event("tool_replaced")
            rig.wait_until(lambda: listener.estimates and service.healthy())
            assert "/m3/" in ask("--check", tmp_path).output
            relay.shut = None
            rig.wait_until(lambda: not service.status()["problems"])
    assert max(map(len, relay.requests)) == 8


def test_a_broker_that_hangs_up_on_mqtt_5_is_called_in_3(mosquitto, configure, listener):
    with Relay(mosquitto.port, b"").open() as relay, rig.running(Service(configure(url=relay.url))):
        rig.Mill(listener.client, ()).event("tool_replaced")
        rig.wait_until(lambda: listener.estimates)
    assert [version for version, _ in relay.connects[:2]] == [5, 4]


def test_a_broker_that_hangs_up_is_not_called_twice_in_a_second(mosquitto, configure):
    with Relay(mosquitto.port).open() as relay:
        relay.hangs_up, began = True, time.monotonic()
        service = Service(configure(url=relay.url))
        (thread := threading.Thread(target=service.run)).start()
        rig.wait_until(lambda: len(relay.connects) >= 3)
        service.stop()
        thread.join()
    assert all(at - began >= count for count, (_, at) in enumerate(relay.connects))


def test_a_silent_broker_is_called_by_mqtt_3_and_by_5_again_once_it_proves_to_speak_that(
    mosquitto, configure, monkeypatch
):
    monkeypatch.setattr("edgewear_runtime.mqtt.link.SILENT_S", 2)
    monkeypatch.setattr("edgewear_runtime.mqtt.link.KEEPALIVE_S", 3600)  # so that this cannot end the wait
    with Relay(mosquitto.port).open() as relay:
        relay.ignores = 1
        with rig.running(serving := Service(configure(url=relay.url))):
            monkeypatch.setattr("edgewear_runtime.mqtt.link.SILENT_S", 3600)
            rig.wait_until(lambda: serving.intake.link.spoke_5 and serving.intake.link.ready)
    assert [version for version, _ in relay.connects[:2]] == [5, 4]
