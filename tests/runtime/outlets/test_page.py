"""The page in Chromium and in Firefox: its buttons against the real service, and its looks over set tools."""

import itertools
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

import browsers
import rig
from edgewear_runtime.config import Config, HttpSettings, Limits
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.service import Service
from edgewear_runtime.tools.scorecard import Score
from runtime.outlets.fake_plant import FakePlant, estimate, web

HURRY = "() => { const wait = setTimeout; window.setTimeout = (call, ms) => wait(call, Math.min(ms, 250)); }"
SAVE, ANSWER, NOTICE, WEAR = "[name=save]", ".answer", "#notices p", "[name=wear]"
NO_MODEL = dict.fromkeys(["wear_um", "wear_low_um", "wear_high_um", "limit_um"]) | {
    "model": "",
    "basis": "count",
}
UNKNOWN = NO_MODEL | {"state": "unknown", "passes_left": None, "life_used": None}
IDS = (f"test-{number}" for number in itertools.count())


@pytest.fixture(scope="module", params=browsers.NEEDS)
def tab(request):
    """All of its timers run out at once, so two minutes pass between any two steps of a test."""
    if lacking := browsers.missing(request.param):
        pytest.skip(f"there is no {lacking[0]} on PATH")
    with browsers.launch(request.param) as tab:
        tab.preload(HURRY)
        yield tab


@pytest.fixture
def page(tab):
    """Fails the test if the page throws, or breaks its policy of asking only the service."""
    tab.resize(1180, 820)
    tab.locale("en-GB")
    yield tab
    faults = tab.run("window.faults")
    tab.go("about:blank")
    assert not faults


class Shop:
    """The real service with no model."""

    def __init__(self, folder, url, client, **more):
        self.config = Config(
            state_dir=str(folder),
            broker=Broker(url),
            limit_um=250,
            http=HttpSettings(rig.free_port()),
            **more,
        )
        self.client, self.url = client, f"http://127.0.0.1:{self.config.http.listen}"

    @contextmanager
    def running(self):
        with rig.running(Service(self.config)) as self.service:
            self.token = rig.wait_until(lambda: self.service.outlets)[0].token
            yield self

    def tool(self):
        return next(iter(self.service.latest()), None)

    def cut(self, *loads):
        before = self.service.passes
        for load in loads:
            event = {"id": next(IDS), "type": "pass", "tool": "T7", "values": {"spindle_load": load}}
            self.client.publish(topics.events("mill"), json.dumps(event), qos=1)
        rig.wait_until(lambda: self.service.passes == before + len(loads))
        self.entries()  # which is answered after the commit

    def tell(self, kind, **fields):
        self.service.submit("mill", event := Event(next(IDS), kind, tool="T7", **fields))
        return event.id

    def entries(self):
        return [(e.cause, e.wear_um) for e in self.service.entries("mill", "T7") if not e.undone_by]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    if not rig.MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    with rig.Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker, rig.listening(broker.url) as listener:
        yield broker.url, listener.client


@pytest.fixture
def shop(page, broker, tmp_path):
    """A tool in its second life has cut three passes, and is picked."""
    with Shop(tmp_path, *broker).running() as shop:
        shop.cut(30, 30)
        shop.tell("tool_replaced", ended="scheduled")
        shop.cut(30, 30, 30)
        page.go(f"{shop.url}/#token={shop.token}")
        page.click(".open", "T7")
        page.see("#entries li")  # which moves what is below it
        yield shop


@pytest.fixture
def show(page, tmp_path):
    """Serves these estimates, and opens the page with the token."""
    with web(FakePlant(), tmp_path) as server:

        def show(*estimates, token=True):
            for each in estimates:
                server.plant.estimates.append(each)
                server.publish(each, 0)
            if not page.run("location.host"):
                page.go(f"{server.url}/" + f"#token={server.token}" * token)
                page.see(".card")
            return server.plant

        show.server = server
        yield show


def measure(page, typed):
    if not page.texts("dialog"):
        page.click("#panel button", "Measured")
    page.type(WEAR, typed)
    page.press("Enter")


def names(page, section):
    return page.texts(f"{section} .name b")


def test_a_wear_is_read_as_people_type_it(page, shop):
    for typed in ("14o", "1,4,2", "-5", "1e2", "14 2"):
        measure(page, typed)
        page.see(ANSWER, f"“{typed}” is not a wear")
    measure(page, "142,5")
    page.see(NOTICE, ["Saved 142.5 µm for T7 on mill."])
    page.see("#entries li", "this tool, after pass 3")  # though there is no model to show it on

    page.locale("de-DE")
    page.go(f"{shop.url}/?again")
    page.click(".open", "T7")
    measure(page, "0,14")
    page.see(ANSWER, "Did you mean 0,14 mm? That is 140 µm.")
    page.press("Enter")  # is no answer
    page.click(".answer button", "Yes, save 140 µm")
    page.see(NOTICE, "Saved 140 µm")
    measure(page, "0.5")
    page.click(".answer button", "No, save 0,5 µm")
    page.see(
        "#entries b", ["Measured 0,5 µm", "Measured 140 µm", "Measured 142,5 µm", "Replaced · still good"]
    )
    assert [um for _, um in shop.entries()] == [0.5, 140, 142.5, None]


def test_undo_acts_only_on_what_it_names_and_can_be_reversed(page, shop):
    slip = shop.tell("wear_measured", wear_um=99.0)
    page.see("#entries li", "Measured 99 µm")
    page.click("#undo")
    page.see("dialog h2", ["Take back the measurement (99 µm) of T7 on mill?"])
    shop.tell("undo", target=slip)  # someone else is quicker
    for _ in range(2):
        page.click(SAVE)
        page.see(ANSWER, "Not saved. Someone has already done this")
    assert shop.entries() == [("replacement", None)] and not page.texts(NOTICE)
    page.press("Escape")

    page.see("#entries button", ["Put back", "Undo"])
    assert page.texts("#undo") == ["Put back"]
    page.click("#entries button", "Undo")
    page.see("dialog h2", "Take back the replacement (still good)")
    page.click(SAVE, times=2)
    page.see("#entries button", ["Put back", "Put back"])
    assert (shop.tool().life, shop.tool().number) == (1, 5)
    page.click("#notices button", "Put back")
    page.click(SAVE)
    page.see(NOTICE, "Put back the replacement")
    assert (shop.tool().life, shop.tool().number) == (2, 3)


def test_replacing_asks_why_and_the_old_tool_can_be_measured(page, shop):
    page.click("#panel button", "Replaced")
    page.click(SAVE)  # with no reason given
    page.click("dialog label", "Broken")
    page.type(WEAR, "2100")
    page.click(SAVE)
    page.see(ANSWER, "Not saved yet. 2100 µm is far past the limit")
    assert shop.tool().life == 2
    page.type(WEAR, "910")
    page.click(SAVE)
    page.click(".answer button", "Yes, 910 µm is right")
    page.see(NOTICE, ["Saved the replacement (broken, 910 µm) of T7 on mill."])
    page.see("#lives li", "broken · measured 910 µm")
    assert shop.tool().life == 3
    measure(page, "205")
    page.see(NOTICE, "Saved 205 µm for the tool that came out of T7")
    page.see("#entries li", "an earlier tool (life 2), after pass 3")

    page.click("#panel button", "Replaced")
    shop.tell("tool_replaced")  # someone else is quicker
    page.click("dialog label", "Worn")
    page.click(SAVE)
    page.see(ANSWER, "Not saved. A new tool has been entered")
    assert shop.tool().life == 4


def test_a_pocket_is_retired_and_brought_back_from_another_device(page, shop):
    page.click("#panel button", "Retire")
    page.click(SAVE)
    page.see(".verdict b", ["Retired"])
    assert not shop.tool() and not page.texts(".card, #panel .buttons")
    page.go(f"{shop.url}/?again")
    page.click("#retired summary")
    page.click("#retired button", "T7 on mill")
    page.click("#entries button", "Undo")
    page.click(SAVE)
    page.see(".card", "T7")
    assert (shop.tool().life, shop.tool().number) == (2, 3)


def test_a_load_that_fell_back_is_confirmed_with_one_press(page, shop):
    shop.cut(*[30 + max(0, n - 3) * 0.8 + n % 2 * 0.2 for n in range(24)], 30, 30.2, 30, 30.2)
    page.see("#chart .title", ["Load against its start, %"])
    page.click("#panel .offer", "Yes, replaced 4 passes ago", times=2)
    page.see(NOTICE, ["Saved the replacement of T7 on mill, 4 passes ago."])
    assert (shop.tool().life, shop.tool().number) == (3, 4)


def test_stale_figures_stay_stale_through_an_undo_and_a_restart(page, broker, tmp_path):
    shop = Shop(tmp_path, *broker, limits=Limits(silent_s=0.001))  # a wait between passes is no silence
    with shop.running():
        shop.cut(30)
        slip = shop.tell("wear_measured", wear_um=99.0)
        page.go(shop.url)
        page.click(".open", "T7")
        rig.wait_until(lambda: shop.service.status()["machines"])
        assert not shop.service.status()["silent"] and "Stale" not in page.texts("#panes")[0]
    page.see("#alerts", "Everything below is stale")
    with shop.running():
        page.see("#link", ["Live"])
        shop.tell("undo", target=slip)
        page.see("#entries li", "taken back")
        page.see(".doubts li", "No pass on this machine since the service started")
        shop.cut(30)
        rig.wait_until(lambda: "Stale" not in page.texts("#board")[0])


def test_an_implausible_wear_needs_a_press_that_repeats_it(page, show):
    plant = show(estimate(number=90))
    plant.refusal = Refusal("implausible_measurement", "that is far from the estimate")
    page.click(".open")
    measure(page, "1420")
    page.see(".answer button", ["Yes, 1420 µm is right"])
    page.see("dialog", "estimated at 140 µm")
    page.type(WEAR, "14")
    page.see(ANSWER, [])
    page.click(SAVE, times=2)
    page.see(".answer button", ["Yes, 14 µm is right"])
    plant.refusal = None
    page.click(".answer button")
    page.see(NOTICE, "Saved 14 µm")
    assert [(e.wear_um, e.confirm, e.life, e.number) for _, e in plant.submitted] == [(14, True, 1, 90)]


def test_a_slow_or_lost_answer_is_told_as_it_is(page, show):
    plant, go_on = show(estimate()), threading.Event()
    submit, tried = plant.submit, []
    plant.submit = lambda machine, event: (
        tried.append(event.id) or (go_on.wait(60) and submit(machine, event))
    )
    page.click(".open")
    measure(page, "60")
    page.click("[name=cancel]", "Close")
    page.see(NOTICE, "Still saving")
    page.click("#panel button", "Measured")
    go_on.set()
    page.see(NOTICE, ["Saved 60 µm for T1 on mill."])
    assert page.texts("dialog h2") == ["Measurement of T1 on mill"]

    plant.refusal = Refusal("not_stored", "the service has not answered yet")
    measure(page, "61")
    page.see(ANSWER, "safe to try again")
    plant.refusal, plant.turn_comes = None, False
    page.click(SAVE)
    page.see(NOTICE, "waits for the present pass")
    assert tried[0] != tried[1] == tried[2] and "61" not in str(page.texts(NOTICE))


def test_the_token_is_asked_for_or_taken_from_a_link(page, show):
    plant, server = show(estimate(), token=False), show.server
    page.click(".open")
    page.click("#panel button", "Measured")
    page.see("dialog small", "http-token")
    page.type("[name=token]", "a-wrong-guess")
    measure(page, "60")
    page.see(ANSWER, "The token is missing or wrong")
    page.press("Escape")
    assert not plant.submitted
    page.run(f"location.hash = 'token={server.token}'")
    rig.wait_until(lambda: page.run("location.href") == f"{server.url}/")
    measure(page, "60")
    page.see(NOTICE, "Saved 60 µm")


def a_shift():
    """Each tool cuts once in five minutes."""
    for number, age_s in enumerate((600, 300, 0), 60):
        common = {"number": number, "age_s": age_s}
        yield estimate("mill-1", "T1", **common, passes_left=900)
        yield estimate("mill-1", "T2", **common, passes_left=30, passes_left_low=24, parts_left=15)
        yield estimate("mill-1", "T3", **common, measure_now=True, measured_um=99.0 if age_s == 300 else None)
        yield estimate("mill-12", "T1", **common, state="replace", passes_left=0)
        yield estimate("mill-12", "T12", **common, state="warning", passes_left=6, **NO_MODEL, load_rise=0.23)
        yield estimate("lathe", "5", **common, **UNKNOWN | {"state": "warning"}, alarm="no_load")
        yield estimate("lathe", "9", **common, **UNKNOWN, parts=31, cutting_s=4000, note="Too light to show.")


def test_it_says_what_to_change_then_to_measure_then_what_is_due(page, show):
    plant = show(*a_shift())
    assert page.texts("#jobs h2") == ["Change now 2", "Measure 1", "Due soon 2 next 8 h"]
    assert [names(page, f"#{job}") for job in ("change", "measure", "due", "others")] == [
        ["Tool 5", "T1"], ["T3"], ["T12", "T2"], ["Tool 9", "T1"],
    ]  # fmt: skip
    page.see("#change .why", "No load")
    assert re.fullmatch(r"12 parts left (2 h|1 h 50 min), at \d\d:\d\d", page.texts("#due .lead")[1])
    page.click(".open", "Tool 9")
    page.see(".figures div", ["Passes cut 62 31 parts", "Cutting time 1 h"])
    page.see(".basis", "From the count. Too light to show.")
    assert not page.texts("#panel figure") and not re.search("µm|null|NaN|undefined", page.texts("#panel")[0])
    plant.report |= {"silent": ["mill-1"], "scorecards": {"3fa9c1": Score(9, 31.5, 0.4, 8, 0.9, True, 40)}}
    page.click(".open", "T3")
    page.see("#chart text.limit", ["Limit 200 µm"])
    page.see(".doubts", "The machine has stopped sending")
    page.see("#alerts", "Retrain model 3fa9c1")
    page.see(".small", "off by 31.5 µm (promised 8), 40% in")
    page.see(".small", "Without earlier measurements, off by 40")
    assert page.each("#chart .line", "node.points.length") == [3] and len(page.texts("#chart .point")) == 1


def test_it_does_not_pass_for_a_guard_where_breakage_cannot_show_nor_for_live_in_a_replay(page, show):
    plant = show(estimate(tool="T1", **UNKNOWN, breakage_shows=False))
    page.see("#change .nothing", "Breakage may raise no alarm for any tool")
    assert "No alarms" not in page.texts("#change")[0] and page.texts("#link") == ["Live"]
    show(estimate(tool="T2", **UNKNOWN, breakage_shows=True))
    page.see("#change .nothing", "No alarms. Breakage may raise no alarm for T1 on mill:")
    page.click(".open", "T1")
    page.see(".basis", "If this tool breaks, there may be no alarm")
    plant.report["replay"] = "playing"
    page.see("#link", ["Replay"])


def test_a_search_finds_the_exact_tool_and_hides_nothing_urgent(page, show):
    show(*a_shift())
    page.click(".open", "T2")
    for query, found in [("mill-1 T9", []), ("t9", ["Tool 9 lathe"]), ("mill-1 T1", ["T1 mill-1"])]:
        page.type("#search", query)
        page.see("#found .name", found)
        assert not page.texts("#panel") and names(page, "#change") == ["Tool 5", "T1"]
    page.press("Enter")
    page.see("#panel-name", ["T1 mill-1"])
    show(estimate("mill-2", "T4", state="replace"))
    page.see("#change", "T4")
    time.sleep(0.3)
    assert page.texts("#panel-name") == ["T1 mill-1"]


def test_it_works_by_keyboard_and_focus_stays_on_a_tool_that_moves(page, show):
    def focus():
        return page.run(
            "document.activeElement.closest('[data-key]')?.dataset.key ?? document.activeElement.value"
        )

    plant = show(*(estimate(tool=f"T{n}", state="warning", passes_left=n) for n in range(1, 61)))
    page.press("/", "Down", "Down", "Down", "Up")
    assert focus() == "mill/T2"
    show(estimate(tool="T2", state="replace", passes_left=0))
    page.see("#change .name b", ["T2"])
    assert focus() == "mill/T2"
    page.press("Tab")
    assert page.run("document.activeElement.value") == "replace"
    page.press("End", "Enter")
    page.see("#panel-name", ["T60 mill"])
    assert any(page.press("Tab") or focus() == "measure" for _ in range(6))
    page.press("Enter")
    page.see("dialog")
    page.press(*"77", "Enter")
    page.see(NOTICE, "Saved 77 µm for T60")
    page.press("Escape")
    assert focus() == "mill/T60" and len(plant.submitted) == 1


def test_it_fits_a_phone_a_wall_and_paper(page, show):
    show(*a_shift(), *(estimate("a-machine-with-a-long-name" * 2, f"T{n}" * 9) for n in range(40)))
    spills = "node.scrollWidth > node.clientWidth + 1"
    for size in [(1920, 1080), (820, 1180), (718, 1040), (320, 640), (390, 844)]:  # the third is A4
        page.resize(*size)
        assert not any(page.each("html, #board, .card", spills)), size
        if size[0] == 1920:  # letters 4 cm high on a screen of 65 inches
            assert min(page.each("#change .name b", "parseFloat(getComputedStyle(node).fontSize)")) >= 54
    assert page.printed_pages() > 1  # not just what the window shows
    page.click(".open", "T39")
    page.see("#urgent", "Tool 5 on lathe, T1 on mill-12")
    assert not any(page.each("#panel, .body", spills))
    assert min(page.each("#panel button", "node.offsetHeight")) >= 48
    page.click("#close")
    show.server.stop()
    page.see("#link", ["Offline"])
    assert page.run("document.querySelector('#board').scrollTop") > 1000
    assert all(0 <= top < 200 for top in page.each("#link, #alerts", "node.getBoundingClientRect().top"))


def test_markup_stays_text(page, show):
    markup = "<img src=x onerror=document.title=1><u>&amp;\"'"
    odd = {"state": "replace", "quality": "degraded", "reasons": (f"dead_channel:{markup}",)}
    plant = show(estimate(f"m{markup}", f"t{markup}", **odd, model=markup, note=markup))
    plant.report["problems"], plant.refusal = [markup], Refusal("odd", markup)
    page.click(".open")
    measure(page, "60")
    for place in (
        ".card .name",
        ".doubt",
        "#panel-name",
        ".doubts",
        "#alerts",
        ".basis",
        "dialog h2",
        ANSWER,
    ):
        page.see(place, markup)
    assert page.run("document.querySelectorAll('img[onerror], u').length") == 0


def test_another_sites_page_cannot_press_a_button_even_with_the_token(page, show):
    plant, server = show(estimate()), show.server
    event = msgspec.json.encode(Event("a", "tool_replaced", tool="T1")).decode()
    send = f"""Promise.allSettled(["cors", "no-cors"].map((mode) => fetch(
        "{server.url}/api/events?machine=mill",
        {{mode, method: "POST", headers: {{Authorization: "Bearer {server.token}"}}, body: '{event}'}})))"""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), BaseHTTPRequestHandler
    ) as elsewhere:  # serves only an error page
        threading.Thread(target=elsewhere.serve_forever, args=[0.05]).start()
        try:
            page.go(f"http://127.0.0.1:{elsewhere.server_port}")
            page.run(send)
        finally:
            elsewhere.shutdown()
    assert not plant.submitted
    page.go(server.url)
    page.run(send)  # the same code works from the same site
    assert plant.submitted
