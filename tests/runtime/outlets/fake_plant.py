"""A `Plant` whose tools a test sets by hand."""

import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

import rig
from edgewear.estimator.estimate import Estimate
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.outlets.web.server import WebServer


def estimate(machine="mill", tool="T1", number=1, age_s=0, **fields):
    time = datetime.now(timezone.utc) - timedelta(seconds=age_s)
    wear = 50.0 + number
    usual = {
        "time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "wear_um": wear,
        "wear_low_um": wear - 10,
        "wear_high_um": wear + 12,
        "limit_um": 200.0,
        "life_used": wear / 200,
        "passes_left": max(0, 150 - number),
        "state": "ok",
        "model": "3fa9c1",
    }
    return Estimate(machine=machine, tool=tool, number=number, **usual | fields)


class FakePlant:
    def __init__(self, *estimates):
        self.estimates, self.submitted, self.refusal, self.well = list(estimates), [], None, True
        self.turn_comes = True
        self.report = {
            "refused": {},
            "dropped": {},
            "outbox": 0,
            "silent": [],
            "problems": [],
            "scorecards": {},
        }

    def latest(self):
        return list({(e.machine, e.tool): e for e in self.estimates}.values())

    def history(self, machine, tool):
        return [e for e in self.estimates if (e.machine, e.tool) == (machine, tool)]

    def retired(self):
        return []

    def entries(self, machine, tool):
        return []

    past_lives = entries

    def status(self):
        return self.report

    def healthy(self):
        return self.well

    def submit(self, machine, event):
        if self.refusal:
            raise self.refusal
        self.submitted.append((machine, event))
        return self.turn_comes


@contextmanager
def web(plant, state_dir, **settings):
    server = WebServer(HttpSettings(rig.free_port(), **settings), state_dir)
    server.url = f"http://127.0.0.1:{server.server_address[1]}"
    server.start(plant)
    for each in plant.estimates:
        server.publish(each, 0)
    try:
        yield server
    finally:
        server.stop()


def fetch(url, body=None, **headers):
    """The status and the text of an answer."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(url, body, headers), timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as answer:
        with answer:
            return answer.code, answer.read().decode()
