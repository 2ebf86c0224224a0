import json
import socket
import stat
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

import rig
from edgewear.errors import InputError
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.errors import Refusal
from edgewear_runtime.outlets.web import views
from edgewear_runtime.outlets.web.server import MAX_CONNECTIONS, WebServer
from edgewear_runtime.tools.scorecard import Score
from runtime.outlets.fake_plant import FakePlant, estimate, fetch, web

REPLACED = {"id": "a", "type": "tool_replaced", "tool": "T1"}
ODD = 'mill "3"\\ {x}'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with web(FakePlant(), tmp_path_factory.mktemp("state"), names=("Wear.Plant.test",)) as server:
        yield server


@pytest.fixture
def server(running):
    running.plant.__init__(estimate(), estimate(ODD, wear_um=None))
    return running


def post(server, event, machine="mill", **headers):
    body = event if isinstance(event, bytes) else json.dumps(event).encode()
    headers = {"Authorization": f"Bearer {server.token}"} | headers
    return fetch(f"{server.url}/api/events?machine={machine}", body, **headers)


@pytest.mark.parametrize(
    ("listen", "address"),
    [(8080, ("127.0.0.1", 8080)), ("0.0.0.0:80", ("0.0.0.0", 80)), ("[::1]:9000", ("::1", 9000))],
)
def test_the_address_is_loopback_unless_a_host_is_named(listen, address):
    assert HttpSettings(listen).address() == address


@pytest.mark.parametrize("listen", ["", ":8080", "host", "0", "65536", "http://host:80"])
def test_a_bad_address_is_named(listen):
    with pytest.raises(InputError, match=r"\[HOST:\]PORT"):
        HttpSettings(listen)


def test_a_taken_port_is_one_message(server, tmp_path):
    with pytest.raises(InputError, match=r"cannot serve HTTP on 127\.0\.0\.1"):
        WebServer(server.settings, tmp_path)


def test_the_token_is_private_and_lasts_and_a_weak_one_is_refused(tmp_path):
    def token(**settings):
        with WebServer(HttpSettings(rig.free_port(), **settings), tmp_path) as server:
            return server.token

    assert token() == token()
    assert stat.S_IMODE((tmp_path / "http-token").stat().st_mode) == 0o600
    (tmp_path / "mine").write_bytes(b"\xef\xbb\xbfsaved-by-notepad\r\n")
    assert token(token_file=str(tmp_path / "mine")) == "saved-by-notepad"
    (tmp_path / "mine").write_text("\n")
    with pytest.raises(InputError, match="mine: a token is"):
        token(token_file=str(tmp_path / "mine"))


def test_metrics(server):
    server.plant.report |= {"outbox": 3, "dropped": {"frames": 7}}
    server.plant.report["scorecards"] = {"3fa9c1": Score(9, 31.5, 0.4, 8.0, None, True)}
    server.publish(estimate(), 0.004)
    server.publish(estimate(cause="measurement"), 9)
    families = text_string_to_metric_families(fetch(f"{server.url}/metrics")[1])
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    wanted = {
        ("edgewear_passes_total", "mill", "good"): 1,
        ("edgewear_passes_total", "mill", "bad"): 0,
        ("edgewear_latency_seconds_sum",): 0.004,
        ("edgewear_dropped_total", "frames"): 7,
        ("edgewear_outbox",): 3,
        ("edgewear_tool_wear_um", "mill", "T1"): 51,
        ("edgewear_tool_passes_left", ODD, "T1"): 149,
        ("edgewear_model_mae_um", "3fa9c1"): 31.5,
        ("edgewear_model_retrain", "3fa9c1"): 1,
    }
    assert wanted.items() <= samples.items()
    assert ("edgewear_tool_wear_um", ODD, "T1") not in samples


def test_metrics_of_a_tool_with_no_model(server):
    server.plant.latest = lambda: [estimate(basis="load", load_rise=0.23, alarm="no_load", cutting_s=90.0)]
    families = text_string_to_metric_families(fetch(f"{server.url}/metrics")[1])
    samples = {
        (s.name, s.labels.get("alarm") or s.labels.get("basis")): s.value for f in families for s in f.samples
    }
    wanted = {("load_rise", None): 0.23, ("cutting_s", None): 90, ("basis", "load"): 1}
    wanted |= {("alarm", "no_load"): 1, ("alarm", "overload"): 0}
    assert {key: samples[f"edgewear_tool_{key[0]}", key[1]] for key in wanted} == wanted


def test_healthz_follows_the_service(server):
    assert fetch(f"{server.url}/healthz")[0] == 200
    server.plant.well, server.plant.report["problems"] = False, ["The disk is full"]
    status, text = fetch(f"{server.url}/healthz")
    assert status == 503 and "disk is full" in text


def test_an_event_reaches_the_service_and_a_refusal_comes_back(server):
    assert post(server, REPLACED, Origin=server.url)[0] == 200
    assert [(machine, event.id, event.type) for machine, event in server.plant.submitted] == [
        ("mill", "a", "tool_replaced")
    ]
    server.plant.refusal = Refusal("nothing_to_undo", "nothing to undo")
    assert post(server, REPLACED | {"type": "undo"}) == (
        409,
        '{"error":"nothing to undo","kind":"nothing_to_undo"}',
    )


@pytest.mark.parametrize(
    ("status", "event", "options"),
    [
        (401, REPLACED, {"Authorization": ""}),
        (401, REPLACED, {"Authorization": "Bearer wröng"}),
        (403, REPLACED, {"Origin": "http://elsewhere.test"}),
        (403, REPLACED, {"Origin": "null"}),
        (403, REPLACED, {"Host": "rebound.test", "Origin": "http://rebound.test"}),
        (400, b"{", {}),
        (400, b"[" * 4000, {}),
        (400, REPLACED | {"type": "pass_end"}, {}),
        (400, REPLACED | {"type": "wear_measured", "wear_um": -1}, {}),
        (404, REPLACED | {"tool": "T9"}, {}),
        (404, REPLACED, {"machine": "%23"}),
        (411, b"", {"Content-Length": "-1"}),
        (413, b"", {"Content-Length": "999999999"}),
    ],
    ids=range(13),
)
def test_a_bad_request_is_refused_and_changes_nothing(server, status, event, options):
    assert post(server, event, **options)[0] == status
    assert not server.plant.submitted


def test_only_our_own_names_and_files_are_served(server):
    for host, status in [
        ("wear.plant.test:80", 200),
        (socket.gethostname(), 200),
        ("x.test", 403),
        ("[", 403),
    ]:
        assert fetch(f"{server.url}/api/tools", Host=host)[0] == status
    assert fetch(f"{server.url}/../server.py")[0] == 404


def test_stalled_clients_lock_nobody_out(server):
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS + 20):
            stack.enter_context(socket.create_connection(server.server_address)).sendall(b"GET / HT")
        assert fetch(f"{server.url}/healthz")[0] == 200
        assert len(server.connections) <= MAX_CONNECTIONS


def test_a_long_curve_is_thinned_but_keeps_its_end_and_every_measurement():
    life = [estimate(number=n, measured_um=70.0 if n == 7 else None) for n in range(2000)]
    curve = views.curve(life)
    assert len(curve["points"]) <= views.CURVE_POINTS and curve["points"][-1][0] == 1999
    assert curve["measurements"] == [(7, 70.0)]
