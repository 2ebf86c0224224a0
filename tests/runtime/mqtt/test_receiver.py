"""Whichever way a packet takes, short cut or paho, messages come out whole and in order."""

import socket
from contextlib import ExitStack

import numpy as np
import pytest
from paho.mqtt.client import MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

import rig
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.mqtt.receiver import BUFFER_BYTES, Plain, Receiver

SIZES = [0, 1, 110, 125, 16_380, 28_000, BUFFER_BYTES // 2 - 10, BUFFER_BYTES // 2, 3 * BUFFER_BYTES]


def receiver(url, heard):
    client = Broker(url).client("", Receiver)
    client.on_message = lambda _, __, m: heard.append(
        ("plain" if type(m) is Plain else "paho", m.topic, m.payload)
    )
    client.on_pong = lambda: heard.append("pong")
    client.message_callback_add("own/+", lambda _, __, m: heard.append(("own", m.topic, m.payload)))
    return client


@pytest.mark.parametrize("version", [MQTTv311, MQTTv5])
def test_through_a_broker(mosquitto, version):
    rng, heard, sent, subscribed = np.random.default_rng(0), [], [], []
    client = receiver(mosquitto.url, heard)
    client.speak(version)
    client.on_connect = lambda *_: client.subscribe("#", 1)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect(*Broker(mosquitto.url).address())
    client.loop_start()
    with ExitStack() as stack:
        stack.callback(client.disconnect)
        rig.wait_until(lambda: subscribed)
        sender = Broker(mosquitto.url).client(protocol=MQTTv5)
        sender.connect(*Broker(mosquitto.url).address())
        sender.loop_start()
        stack.callback(sender.disconnect)
        for _ in range(100):
            sent.append((str(rng.choice(["a", "fräse/1", "own/1"])), rng.bytes(rng.choice(SIZES))))
            (properties := Properties(PacketTypes.PUBLISH)).ContentType = "x" * rng.choice([1, 200])
            sender.publish(*sent[-1], int(len(sent) % 6 == 0), properties=properties).wait_for_publish()
        rig.wait_until(lambda: len(heard) == len(sent))
    assert [each[1:] for each in heard] == sent
    assert {way for way, topic, _ in heard if topic == "own/1"} == {"own"}
    assert {way for way, topic, _ in heard if topic != "own/1"} == {"plain", "paho"}


@pytest.mark.parametrize("step", [1, 2, 7, 1000])
def test_packets_may_be_split_anywhere_and_the_end_is_noticed(step):
    payload, heard, ended = bytes(range(197)), [], []
    plain, retained = b"\x30\xc8\x01\x00\x01t" + payload, b"\x33\x06\x00\x01q\x00\x09x"
    data = b"\x20\x02\x00\x00" + plain + b"\xd0\x00" + retained + plain + plain[:50]
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = receiver(url := f"mqtt://127.0.0.1:{server.getsockname()[1]}", heard)
        client.on_disconnect = lambda *_: ended.append(True)
        client.connect(*Broker(url).address())
        with server.accept()[0] as peer:
            for start in range(0, len(data), step):
                peer.sendall(data[start : start + step])
                client.loop(1)
            peer.shutdown(socket.SHUT_WR)
            rig.wait_until(lambda: client.loop(0.1) and ended)
    assert heard == [("plain", "t", payload), "pong", ("paho", "q", b"x"), ("plain", "t", payload)]
