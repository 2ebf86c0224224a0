"""An agent over HTTP, and the documents of its MQTT sink."""

import gzip
import itertools
import shutil
import ssl
import subprocess
import sys
from contextlib import closing, suppress
from datetime import datetime, timezone
from urllib.request import urlopen

import pytest

from edgewear.errors import InputError
from edgewear_runtime.config import load_config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.monitoring.check import check
from edgewear_runtime.monitoring.health import ailment
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.passes.uses import Uses
from edgewear_runtime.sources.logs import read_log
from edgewear_runtime.sources.mtconnect import streams
from edgewear_runtime.state.store import Store
from mtconnect_agent import DEVICES, Agent, as_json
from rig import free_port, wait_until


def part(number):
    """An adapter's lines for a part that tools 1 and 2 cut."""
    changes = [(0, "exec|READY|tool|2|program|O1|Srpm|0|Sload|0|Fovr|100|Xload|30"), (10, "exec|ACTIVE")]
    for tool in (1, 2):
        changes += [(30 * tool - 15, f"tool|{tool}|Srpm|{tool}000|Sload|120")]
        changes += [(30 * tool - 14, f"Sload|{20 * tool}"), *((30 * tool + n, f"Xabs|{n}") for n in range(9))]
    for second, text in [*changes, (75, "exec|READY|Srpm|0|Sload|0")]:
        yield f"{datetime.fromtimestamp(1.8e9 + 100 * number + second, timezone.utc).isoformat()}|{text}"


def parts(*numbers):
    return [line for number in numbers for line in part(number)]


def of(agent, more=""):
    return f"[[mtconnect]]\nurl = '{agent.url}'\n{more}"


def caught_up(desk, agent):
    desk.until(lambda: agent.asked_from == agent.next and not desk.intake.inbox.queues)


def test_every_device_is_read_from_the_oldest_that_the_agent_holds(desk):
    with Agent() as agent:
        agent.play("lathe", parts(0, 1))
        made = desk(of(agent, "names.uuid-mill = 'mill-3'"))
        caught_up(made, agent)
        agent.play("mill", part(0))
        caught_up(made, agent)
    assert made.counts() == {("lathe", "1"): 2, ("lathe", "2"): 2, ("mill-3", "1"): 1, ("mill-3", "2"): 1}
    assert made.passes[0].values == {"spindle_load": 20, "x_load": 30} and not made.refusals
    assert not any(found.reasons or found.outages for found in made.passes)


def test_restarts_of_the_service_and_outages_of_the_agent_lose_and_double_nothing(desk):
    agent, lines = Agent(), parts(*range(4))
    with agent:
        made = desk(of(agent))
    for at in range(0, len(lines), 9):
        made.until(lambda: made.intake.feeds[0].trouble)
        agent.play("lathe", lines[at : at + 9])
        with agent:
            caught_up(made, agent)
            made.restart() if at % 2 else None
    assert [(p.tool, p.duration_s, p.reasons, p.outages) for p in made.passes] == [
        ("1", 30, (), 0),
        ("2", 30, (), 0),
    ] * 4


@pytest.mark.parametrize("fault", ["overrun", "restart"])
def test_what_the_agent_no_longer_holds_is_an_outage(desk, fault):
    with Agent(size=50) as agent:
        agent.play("lathe", part(0))
        made = desk(of(agent))
        caught_up(made, agent)
        made.close()
        agent.play("lathe", parts(1, 2, 3))
        if fault == "restart":
            agent.restart()
        agent.play("lathe", part(4))
        made.open()
        caught_up(made, agent)
    assert [(p.tool, p.outages, p.reasons) for p in made.passes[:2]] == [("1", 0, ()), ("2", 0, ())]
    assert [(p.tool, p.outages, p.duration_s) for p in made.passes[-2:]] == [("1", 1, 30), ("2", 1, 30)]
    assert len({p.start.id for p in made.passes}) == len(made.passes) <= 6


@pytest.mark.parametrize(("service_off", "outages"), [(False, 0), (True, 1)])
def test_an_agent_that_is_switched_off_with_its_machine_is_no_outage(desk, caplog, service_off, outages):
    with Agent() as agent:
        agent.play("lathe", part(0))
        made = desk(of(agent))
        caught_up(made, agent)
    if service_off:
        made.restart()
    made.until(lambda: made.intake.feeds[0].trouble)
    agent.restart("2027-01-15T21:00:00Z")
    agent.play("lathe", part(500))
    with agent:
        made.until(lambda: len(made.passes) == 4)
    assert [found.outages for found in made.passes] == [0, 0, outages, outages]
    assert "has restarted" in caplog.text


@pytest.mark.parametrize(("scheme", "hint"), [("https", "only http://"), ("http", "the agent's port")])
def test_a_wrong_scheme_or_port_gets_a_hint(tmp_path, mosquitto, scheme, hint):
    with Agent() as agent:
        url = agent.url if scheme == "https" else mosquitto.url
        (path := tmp_path / "c.toml").write_text(
            f"state_dir = 'state'\n[[mtconnect]]\nurl = '{scheme}://{url.partition('//')[2]}'"
        )
        assert hint in next(line[2] for line in check(load_config(path)) if line[0] == "source")


def test_an_agent_that_restarts_and_tells_its_past_again_doubles_nothing(desk):
    with Agent() as agent:
        made = desk(of(agent))
        for count in (1, 2):
            agent.restart()
            agent.play("lathe", parts(*range(count)))
            caught_up(made, agent)
    assert [found.tool for found in made.passes] == ["1", "2", "1", "2"]


def test_an_agent_that_restarts_under_the_same_id_is_followed(desk):
    with Agent() as agent:
        agent.play("lathe", parts(0, 1))
        made = desk(of(agent))
        caught_up(made, agent)
        made.close()
        agent.restart()
        agent.instance -= 1
        agent.play("lathe", part(3))
        made.open()
        caught_up(made, agent)
    assert [found.outages for found in made.passes] == [0, 0, 0, 0, 1, 1]


def test_passes_that_come_late_after_a_replacement_leave_its_age_in_doubt(desk):
    with Agent() as agent:
        made = desk(of(agent))
        caught_up(made, agent)
        made.send(topics.events("lathe"), {"id": "a", "type": "tool_replaced", "tool": "1"})
        agent.play("lathe", part(0))
        caught_up(made, agent)
    made.until(lambda: made.intake.feeds[0].trouble)
    agent.play("lathe", part(1))
    made.send(topics.events("lathe"), {"id": "b", "type": "tool_replaced", "tool": "1"})
    with agent:
        caught_up(made, agent)
    assert [found.outages for found in made.passes] == [0, 0, 1, 1]


def test_one_command_fills_the_page_with_no_broker_bundle_or_config(tmp_path):
    port, agent = free_port(), Agent()

    def page(path):
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/{path}") as answer:
            return answer.read().decode()
        return ""

    with agent:
        agent.play("lathe", parts(0, 1, 2))
    flags = ["--mtconnect", agent.url, "--state-dir", tmp_path, "--http", str(port)]
    with subprocess.Popen([sys.executable, "-m", "edgewear_runtime", *flags]) as process:
        try:
            with agent:
                wait_until(lambda: page("api/tools").replace(" ", "").count('"pass":3') == 2)
                wait_until(lambda: not ailment(tmp_path))
            wait_until(lambda: "cannot be reached" in (ailment(tmp_path) or ""))
            assert "cannot be reached" in page("api/tools")
        finally:
            process.terminate()
    with closing(Store(tmp_path)) as store:
        assert (process.returncode, store.outbox_count) == (0, 0)


def test_bad_documents_are_refused_and_one_bad_observation_costs_only_itself(desk):
    answers = iter(
        [
            b"<html>",
            b"<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>",
            b"<a>" * 99 + b"</a>" * 99,
            b" " * (17 << 20),
            b"<a/>",
        ]
    )
    with Agent() as agent:
        agent.play(
            "lathe",
            [*part(0), "2027-01-15T08:01:20Z|suffix|AND", "2027-01-15T08:01:20Z|suffix|\x01", *part(1)],
        )
        agent.spoil = lambda path, body: next(answers, body.replace(b"AND", b"&"))
        made = desk(of(agent))
        caught_up(made, agent)
    assert [found.tool for found in made.passes] == ["1", "2", "1", "2"]
    causes = ["not well-formed XML", "has a DOCTYPE", "more than 64 deep", "16 MB", "not MTConnectDevices"]
    assert all(cause in said for cause, said in zip(causes, made.refusals, strict=False))
    assert made.refusals[-1].startswith("the answer to /sample is refused: it is not well-formed XML")


def test_two_devices_of_one_name_are_not_mixed_up(desk):
    with Agent() as one, Agent() as other:
        made = desk(of(one, "names.mill = 'a'\n") + of(other, "names.mill = 'b'\n"))
        made.until(lambda: not any(feed.trouble for feed in made.intake.feeds))
        (flaw,) = (flaw for feed in made.intake.feeds for flaw in feed.flaws)
    assert flaw.startswith("machine lathe is read from http://")


def test_check_names_each_machine_and_its_tags_or_the_fault(tmp_path):
    def sources(agent):
        (tmp_path / "c.toml").write_text(of(agent, "[machines.mill]"))
        return [line[1:] for line in check(load_config(tmp_path / "c.toml")) if line[0] == "source"]

    with Agent() as agent:
        tags = "execution, tool, program, feed_override, x_load, spindle_rpm, spindle_load, c_load"
        assert sources(agent) == [(True, f"{agent.url} has mill ({tags})")]
    assert sources(agent) == [(False, f"{agent.url}: cannot be reached: Connection refused")]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_https_is_verified(desk, tmp_path):
    pem, tls = tmp_path / "agent.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=agent -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", tmp_path / "key", "-out", pem], check=True)
    tls.load_cert_chain(pem, tmp_path / "key")
    with Agent(tls=tls) as agent:
        untrusting, trusting = desk(of(agent)), desk(of(agent, f"ca_file = '{pem}'"))
        untrusting.until(lambda: "certificate" in untrusting.intake.feeds[0].trouble)
        trusting.until(lambda: trusting.intake.stations)


@pytest.mark.parametrize("url", ["agent:5000", "ftp://a", "http://", "http://a:x", "http://me:secret@a"])
def test_a_url_that_is_none_is_refused_and_a_password_is_not_echoed(tmp_path, url):
    (tmp_path / "c.toml").write_text(f"mtconnect = [{{url = '{url}'}}]")
    with pytest.raises(InputError, match="an MTConnect agent") as raised:
        load_config(tmp_path / "c.toml")
    assert "secret" not in str(raised.value)


def test_live_and_the_log_give_the_same_passes_on_a_real_machine(desk, real_data, tmp_path):
    devices, uses = real_data / "controllers/nist-devices.xml", Uses()
    with gzip.open(real_data / "controllers/Mazak01-20190619-20190620.txt.gz", "rt") as day:
        (tmp_path / "log").write_text("".join(lines := list(itertools.islice(day, 30_000))))
    readings = read_log(tmp_path / "log", devices, "Mazak01")
    expected = [found for _, time, tags in readings for found in uses.read(time, tags)]
    with Agent(devices.read_text()) as agent:
        made = desk(of(agent))
        for at in range(0, len(lines), 10_000):
            agent.play("Mazak01", lines[at : at + 10_000])
            caught_up(made, agent)
            made.restart()
    assert len(expected) > 40 and uses.outages and made.passes == expected


@pytest.mark.parametrize("version", [1, 2, None])
@pytest.mark.parametrize("lost", [False, True])
def test_the_documents_of_an_mqtt_sink(desk, mosquitto, version, lost):
    agent, lines = Agent(DEVICES), iter(parts(0, 1, 2))
    made = desk(f"broker.url = '{mosquitto.url}'\n[[mtconnect]]\nurl = '{mosquitto.url}'")
    with Broker(mosquitto.url).session() as sink:

        def publish(kind, request):
            text = agent.answer(request)[1]
            payload = as_json(text, version) if version else text
            sink.publish(f"MTConnect/{kind}/uuid-lathe", payload, qos=1, retain=True).wait_for_publish()

        publish("Current", "/current")
        made.until(lambda: made.intake.sinks[mosquitto.url].machines)
        made.close()  # the broker keeps what follows
        for round_ in range(9):
            start = agent.next
            agent.play("lathe", itertools.islice(lines, 9))
            publish("Current", "/current")  # which may overtake the changes
            if not (lost and round_ in (3, 4)):
                publish("Sample", f"/sample?from={start}&count=1000")
        made.open()
        made.until(lambda: made.passes and made.passes[-1].time == 1.8e9 + 275)
    assert not made.refusals and made.passes[-1].values == {"spindle_load": 40, "x_load": 30}
    assert (made.passes[-1].outages > 0) == lost
    assert (
        lost or [(p.tool, p.duration_s, p.reasons) for p in made.passes] == [("1", 30, ()), ("2", 30, ())] * 3
    )


@pytest.mark.parametrize(
    "document",
    [b"{", b'{"a":' * 99 + b"1" + b"}" * 99, b"{}", b'{"MTConnectStreams": {"Header": {"instanceId": 1}}}'],
)
def test_what_is_no_document_of_streams_is_refused(document):
    with pytest.raises(Refusal, match=r"^(it is|`nextSequence`) "):
        streams.Streams.of(streams.parse(document))
