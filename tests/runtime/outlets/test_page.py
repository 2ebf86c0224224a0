"""The page in Chromium, over tools that the tests set by hand."""

import re

import pytest

from edgewear_runtime.tools.scorecard import Score
from runtime.outlets.fake_plant import FakePlant, estimate, web

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def plant():
    return FakePlant(
        estimate(tool="fresh", number=3),
        estimate(tool="blind", state="unknown", wear_um=None, passes_left=None, life_used=None),
        estimate(tool="halfway", number=70, quality="degraded", reasons=("dead_channel:fx",)),
        estimate(tool="idle", number=20, age_s=7300),
        *(estimate(tool="worn", number=n, measured_um=120.0 if n == 60 else None) for n in range(140)),
        estimate(tool="worn", number=140, state="warning", parts_left=2),
    )


@pytest.fixture
def server(plant, tmp_path):
    with web(plant, tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1024, "height": 768})


@pytest.fixture
def page(tab, server):
    """Fails the test if the page throws, or asks for anything that is not the service's."""
    faults = []
    watchers = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith(server.url) or faults.append(request.url),
    }
    for name, watcher in watchers.items():
        tab.on(name, watcher)
    tab.goto(server.url)
    yield tab
    for name, watcher in watchers.items():
        tab.remove_listener(name, watcher)
    tab.goto("about:blank")
    assert not faults


def row(page, tool):
    return page.locator("#tools li", has_text=tool)


def test_tools_are_ranked_and_the_most_urgent_is_drawn(page):
    expect(page.locator("#tools .name b")).to_have_text(["worn", "blind", "halfway", "idle", "fresh"])
    expect(page.locator(".figures b")).to_have_text(["10", "2", "190", "95"])
    expect(page.locator(".verdict")).to_have_text("Replace soon")
    expect(page.locator("#chart text.limit")).to_have_text("Limit 200 µm")
    expect(page.locator("#chart .point")).to_have_count(1)
    assert len(page.locator("#chart .line").get_attribute("points").split()) == 141
    assert len(page.locator("#chart .band").get_attribute("points").split()) == 282
    for tool in ("blind", "halfway"):
        row(page, tool).click()
        expect(page.locator("#detail h2")).to_contain_text(tool)
    expect(page.locator("#doubts")).to_have_text("Degraded A sensor shows no signal (fx).")
    page.fill("#filter", "MILL fre")
    expect(page.locator("#tools .name b")).to_have_text(["fresh"])


def test_it_follows_the_service_and_marks_what_is_stale(page, plant, server):
    expect(row(page, "idle")).to_contain_text("Stale: No new estimate for 2 h")
    expect(row(page, "fresh")).not_to_contain_text("Stale")
    plant.estimates.append(estimate(tool="fresh", number=150, state="replace"))
    plant.report |= {"silent": ["mill"], "scorecards": {"3fa9c1": Score(9, 31.5, 0.4, 8.0, 0.9, True)}}
    expect(page.locator("#tools li").first).to_have_text(
        re.compile("fresh.*Replace now.*stopped sending", re.S)
    )
    expect(page.locator("#alerts")).to_contain_text("Retrain model 3fa9c1")
    expect(page.locator(".score")).to_contain_text("off by 31.5 µm (promised 8.0), 40% in")
    server.stop()
    expect(page.locator("#alerts")).to_contain_text("Everything below is stale")


def test_markup_stays_text(page, plant):
    markup = "<img src=x onerror=document.title=1><u>&amp;\"'"
    odd = {"state": "replace", "quality": "degraded", "reasons": (f"dead_channel:{markup}",), "model": markup}
    plant.estimates[:] = [estimate(f"m{markup}", f"t{markup}", **odd)]
    plant.report["problems"] = [markup]
    page.reload()
    expect(page.locator("#chart .now")).to_have_count(1)
    page.get_by_role("button", name="Undo").click()
    for place in ("#tools .name", ".doubt", "#detail h2", "#doubts", "#alerts", ".score", "dialog h2"):
        expect(page.locator(place)).to_contain_text(markup)
    assert page.locator("img[onerror], u").count() == 0


def test_the_buttons_need_the_token_and_send_events(page, plant, server):
    page.get_by_role("button", name="Measured").click()
    page.get_by_label("Flank wear").fill("171.5")
    page.get_by_label("Token").fill("a-wrong-guess")
    page.click("#confirm")
    expect(page.locator("#refusal")).to_have_text("The token is missing or wrong")
    assert not plant.submitted
    page.get_by_label("Token").fill(server.token)
    page.click("#confirm")
    for button in ("Replaced", "Undo"):
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.get_by_label("Token")).to_be_hidden()
        page.click("#confirm")
    expect(page.locator("#done")).to_have_text("Undone on worn, mill")
    assert [(machine, e.tool, e.type, e.wear_um, e.number) for machine, e in plant.submitted] == [
        ("mill", "worn", "wear_measured", 171.5, 140),
        ("mill", "worn", "tool_replaced", None, None),
        ("mill", "worn", "undo", None, None),
    ]
    assert len({event.id for _, event in plant.submitted}) == 3


def test_a_measurement_straight_after_a_replacement_is_of_the_old_tool(page, plant, server):
    plant.estimates[:] = [estimate(number=0, life=3, cause="replacement")]
    page.goto("about:blank")
    page.goto(f"{server.url}/#token={server.token}")
    page.get_by_role("button", name="Measured").click()
    expect(page.locator("#explanation")).to_contain_text("old tool")
    page.get_by_label("Flank wear").fill("190")
    page.click("#confirm")
    expect(page.locator("#done")).to_contain_text("saved")
    assert [(e.life, e.number) for _, e in plant.submitted] == [(2, None)] and "token" not in page.url


def test_another_sites_page_cannot_press_them_even_with_the_token(browser, plant, server):
    tab = browser.new_page(bypass_csp=True)  # another site would not serve our policy
    tab.goto(server.url.replace("127.0.0.1", "localhost") + "/healthz")  # another origin, to a browser
    send = """([url, token]) => Promise.allSettled(["cors", "no-cors"].map((mode) => fetch(url, {
        mode, method: "POST", headers: {Authorization: `Bearer ${token}`},
        body: JSON.stringify({id: mode, type: "tool_replaced", tool: "worn"})})))"""
    tab.evaluate(send, [f"{server.url}/api/events?machine=mill", server.token])
    assert not plant.submitted
    tab.evaluate(send, ["/api/events?machine=mill", server.token])  # the same code works from the same site
    assert plant.submitted
