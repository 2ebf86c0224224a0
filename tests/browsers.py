"""Drives a stock Chromium or Firefox over WebDriver BiDi, with real clicks and key presses.

Firefox speaks that protocol itself, and Chromium through chromedriver.
"""

import base64
import itertools
import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
import zlib
from contextlib import ExitStack, contextmanager

import rig

NEEDS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr",)}
KEYS = {
    "Tab": 4,
    "Enter": 7,
    "Escape": 12,
    "End": 16,
    "Home": 17,
    "Left": 18,
    "Up": 19,
    "Right": 20,
    "Down": 21,
}
SHOWN = "(css) => [...document.querySelectorAll(css)].filter((node) => node.checkVisibility())"
AIM = r"""async (nodes, text) => {
  const node = nodes.find((node) => node.innerText.replace(/\s+/g, " ").includes(text));
  node?.scrollIntoView({ block: "nearest" });
  const box = node?.getBoundingClientRect();
  await new Promise(requestAnimationFrame);
  const middle = box && [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
  window.aim = middle && node.contains(document.elementFromPoint(...middle)) && { node, hit: false };
  return aim && middle;
}"""
WATCH = """() => {
  window.faults = [];
  for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
    addEventListener(kind, (event) => faults.push(String(event.message ?? event.reason ?? event.blockedURI)));
  // The page may move between the aim and the press. A press that misses does nothing, and is aimed again.
  const guard = (event) => {
    if (!window.aim) return;
    if (aim.node.contains(event.target)) return void (aim.hit ||= event.type === "click");
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  for (const kind of ["mousedown", "click"]) addEventListener(kind, guard, true);
}"""


def missing(name):
    return [program for program in NEEDS[name] if not shutil.which(program)]


@contextmanager
def launch(name):
    from websockets.sync.client import connect

    port, wanted = rig.free_port(), {}
    with ExitStack() as stack:
        profile = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        if name == "firefox":
            command = ["firefox-esr", "--headless", "--profile", profile, f"--remote-debugging-port={port}"]
        else:
            command = ["chromedriver", f"--port={port}"]
            flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
            wanted["goog:chromeOptions"] = {"binary": shutil.which("chromium"), "args": flags}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        stack.callback(stack.enter_context(subprocess.Popen(command, **quiet)).terminate)
        rig.wait_until(lambda: _listens(port))
        link = stack.enter_context(connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None))
        tab = Tab(link, wanted)
        try:
            yield tab
        finally:
            tab.ask("session.end")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Tab:
    """Selectors are CSS, and find only what is shown. `faults` in the page lists its uncaught errors."""

    def __init__(self, link, wanted):
        self.link, self.ids = link, itertools.count()
        self.ask("session.new", capabilities={"alwaysMatch": wanted})
        self.context = self.ask("browsingContext.create", type="tab")["context"]
        self.preload(WATCH)

    def ask(self, method, **params):
        self.link.send(json.dumps({"id": (asked := next(self.ids)), "method": method, "params": params}))
        while (answer := json.loads(self.link.recv(rig.PATIENCE_S))).get("id") != asked:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def preload(self, function):
        self.ask("script.addPreloadScript", functionDeclaration=function)

    def locale(self, locale):
        self.ask("emulation.setLocaleOverride", contexts=[self.context], locale=locale)

    def resize(self, width, height):
        self.ask(
            "browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height}
        )

    def go(self, url):
        self.ask("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def run(self, expression):
        """Its value, by way of JSON."""
        source = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        done = self.ask(
            "script.evaluate", expression=source, target={"context": self.context}, awaitPromise=True
        )
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def each(self, css, expression):
        """The expression's value for each `node`."""
        return self.run(f"({SHOWN})({json.dumps(css)}).map((node) => {expression})")

    def texts(self, css):
        return [" ".join(text.split()) for text in self.each(css, "node.innerText ?? node.textContent")]

    def see(self, css, wanted=""):
        """Wait for a list of exactly these texts, or for one that holds this text."""
        deadline = time.monotonic() + rig.PATIENCE_S
        while True:
            texts = self.texts(css)
            if texts == wanted if isinstance(wanted, list) else any(wanted in text for text in texts):
                return texts
            assert time.monotonic() < deadline, (
                f"{css} shows {texts}, not {wanted!r}, in {self.texts('body')}"
            )
            time.sleep(0.03)

    def click(self, css, text="", times=1):
        """In the middle of the first that holds the text, once it lies still."""
        presses = [{"type": f"pointer{way}", "button": 0} for way in ("Down", "Up")] * times

        def hits():
            if at := self.run(f"({AIM})(({SHOWN})({json.dumps(css)}), {json.dumps(text)})"):
                self._act("pointer", [{"type": "pointerMove", "x": at[0], "y": at[1]}, *presses])
            return at and self.run("[aim.hit, (aim = null)][0]")

        self.see(css, text)
        rig.wait_until(hits)

    def press(self, *keys):
        letters = [chr(0xE000 + KEYS[key]) if key in KEYS else key for key in keys]
        self._act("key", [{"type": f"key{way}", "value": each} for each in letters for way in ("Down", "Up")])

    def type(self, css, text):
        """In place of what the field holds."""
        self.see(css)
        self.each(css, "(node.focus(), node.select())")
        self.press(*text or "\ue003")

    def _act(self, kind, actions):
        self.ask(
            "input.performActions",
            context=self.context,
            actions=[{"type": kind, "id": kind, "actions": actions}],
        )

    def printed_pages(self):
        pdf = base64.b64decode(self.ask("browsingContext.print", context=self.context)["data"])
        packed = re.findall(rb"/ObjStm.*?stream\r?\n(.*?)endstream", pdf, re.S)
        return len(re.findall(rb"/Type\s*/Page\b", b"".join([pdf, *map(zlib.decompress, packed)])))
