"""Plays a simulated machine through Mosquitto while the service, the broker and their connection fail."""

import difflib
import json
import random
import select
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import numpy as np

import rig
from edgewear.estimator.quality import worst
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

PASSES_A_LIFE, FRAMES_A_PASS = 3, 4
FAULTS = ("kill", "broker", "drop")


class Wire(threading.Thread):
    """A TCP relay to the broker, whose connections can be cut."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.server, self.port, self.peers = socket.create_server(("127.0.0.1", 0)), port, {}
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"
        self.cut, self.open = False, True

    def run(self):
        while self.open:
            for ready in select.select([self.server, *self.peers], [], [], 0.02)[0]:
                try:
                    if ready is self.server:
                        near = self.server.accept()[0]
                        far = socket.create_connection(("127.0.0.1", self.port))
                        self.peers |= {near: far, far: near}
                    elif data := ready.recv(1 << 16):
                        self.peers[ready].sendall(data)
                    else:
                        self.cut = True
                except OSError:
                    self.cut, near = True, None
            if self.cut or not self.open:
                for connection in self.peers:
                    connection.close()
                self.cut, self.peers = False, {}
        self.server.close()


def persistent_client(url, name, on_message=None):
    client, subscribed = Broker(url).client(name, clean_session=False), threading.Event()
    client.reconnect_delay_set(0.05, 0.2)
    client.on_connect = lambda *_: client.subscribe([(topics.wear(name, "+"), 1), (topics.status("+"), 0)])
    client.on_subscribe, client.on_message = lambda *_: subscribed.set(), on_message
    client.connect(*Broker(url).address())
    client.loop_start()
    assert subscribed.wait(30)
    client.subscribed = subscribed
    return client


def play(bundle, channels, recordings, folder, lives, faults=(), seed=0):
    """Each life gets the next of `faults`, at a random message. Returns the estimates in the order heard."""
    chance, heard, faults = random.Random(seed), [], list(faults)
    (folder / "broker").mkdir(parents=True)

    def hear(_, __, message):
        if message.topic.endswith("/wear") and not message.retain:
            heard.append(json.loads(message.payload))

    def start():
        (config := folder / "edgewear.toml").write_text(f"broker.url = '{wire.url}'\nlimits.wait_s = 1")
        flags = ["--config", config, "--bundle", bundle, "--state-dir", folder / "state"]
        return subprocess.Popen([sys.executable, "-m", "edgewear_runtime", *flags], stderr=log)

    def inflict(fault):
        nonlocal service
        time.sleep(chance.uniform(0, 0.004))  # so that it lands anywhere in the service's work
        if fault == "kill":
            service.kill()
            service.wait()
            service = start()
        elif fault == "broker":
            clients[1].subscribed.clear()
            broker.stop()
            broker.start()
            # While it reconnects, paho would send new events ahead of those that it has to resend.
            assert clients[1].subscribed.wait(60)
        elif fault == "drop":
            wire.cut = True

    def script(life):
        yield mill.event("tool_replaced", tool="T1", sample=mill.position)
        for number in range(1, PASSES_A_LIFE + 1):
            yield mill.event("pass_start", tool="T1", sample=mill.position)
            for part in np.array_split(recordings[(life + number) % len(recordings)], FRAMES_A_PASS, axis=1):
                yield mill.frame(part)
            yield mill.event("pass_end", sample=mill.position)
            if number == 2:
                yield mill.event("wear_measured", tool="T1", wear_um=60, sample=mill.position)

    with rig.Mosquitto(folder / "broker") as broker, (folder / "service.log").open("w") as log:
        (wire := Wire(broker.port)).start()
        clients = [persistent_client(broker.url, "mill", hear), persistent_client(broker.url, "gateway")]
        mill, service = rig.Mill(clients[1], channels, binary=True), start()
        try:
            rig.wait_until(lambda: (folder / "state" / "heartbeat").exists())
            for life in range(1, lives + 1):
                moment = chance.randrange(PASSES_A_LIFE * (FRAMES_A_PASS + 2) + 2)
                for index, _ in enumerate(script(life)):
                    time.sleep(chance.uniform(0, 0.002))
                    if index == moment and faults:
                        inflict(faults.pop(0))
                if life == lives or chance.random() < 0.7:  # otherwise the next fault falls on the recovery
                    last = (life, PASSES_A_LIFE)
                    rig.wait_until(
                        lambda last=last: any((e["life"], e["pass"]) == last for e in heard[-50:]), 120
                    )
        finally:
            service.terminate()
            service.wait()
            wire.open = False
            for client in clients:
                with suppress(OSError):
                    client.disconnect()
                client.loop_stop()
    return heard


def verify(heard, clean):
    """Nothing lost, doubled or out of order, and nothing undamaged that differs. Returns what was seen."""
    once = list({json.dumps(estimate): estimate for estimate in heard}.values())  # QoS 1 may deliver twice
    expected, got = ([f"{e['life']} {e['pass']} {e['cause']}" for e in run] for run in (clean, once))
    assert got == expected, "\n".join(difflib.unified_diff(expected, got, lineterm=""))
    damaged, tally = set(), Counter(estimates=len(once), delivered_again=len(heard) - len(once))
    for faulty, sound in zip(once, clean, strict=True):
        if faulty["quality"] == "bad":
            damaged.add(faulty["life"])
            tally["bad"] += 1
        elif faulty["life"] not in damaged:
            assert comparable(faulty) == comparable(sound)
            tally["compared"] += 1
    return tally


def comparable(estimate):
    """The scorecard spans lives, so a damaged pass in an earlier one may move its verdict."""
    reasons = [reason for reason in estimate["reasons"] if reason != "retrain_needed"]
    return estimate | {"time": None, "quality": worst(reasons), "reasons": reasons}
