"""Headless Chromium on local files, driven over a pipe by the DevTools protocol."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path

PROGRAM = shutil.which("chromium-headless-shell")

FLAGS = [
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-gpu",
    "--window-size=1280,900",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # It has none for root.
]

PATIENCE_S = 300


class Browser:
    """One tab. A script's exception or a complaint in the console fails the next call."""

    def __init__(self, folder: Path):
        self._downloads = folder / "downloads"
        self._process = subprocess.Popen(
            [
                *("sh", "-c", 'exec "$@" 3<&0 4>&1 1>&2', "sh"),  # The pipe's ends are 3 and 4.
                *(PROGRAM, *FLAGS, f"--user-data-dir={folder / 'profile'}"),
            ],
            env=os.environ | {"LD_PRELOAD": ""},  # It hangs under a sanitizer.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._unread = b""
        self._events = []
        self._session = {}
        downloads = {"downloadPath": str(self._downloads), "eventsEnabled": True}
        self.call("Browser.setDownloadBehavior", behavior="allowAndName", **downloads)
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")

    def close(self):
        self._process.communicate()  # It ends when its pipe does.

    def call(self, method, **parameters):
        message = {"id": 1, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self._receive()):
            pass
        assert "result" in reply, reply
        return reply["result"]

    def open(self, page: Path):
        self._events.clear()
        self.call("Page.navigate", url=page.as_uri())
        self._wait_for("Page.loadEventFired")

    def requests(self):
        """What has been asked for since the page was opened."""
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def evaluate(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        assert self._seen("Runtime.exceptionThrown") + self._seen("Log.entryAdded") == []
        return reply["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        """An expression's value for each element `e` that matches."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"
        )

    def rows(self, selector):
        return self.each(selector, "[...e.children].map(cell => cell.textContent.trim())")

    def point_at(self, selector, click=False):
        """Moves the mouse to the middle of the first line of the first element that matches."""
        box = self.evaluate(f"""{{
            const e = document.querySelector({json.dumps(selector)});
            e.scrollIntoView({{block: "center"}});
            new Promise(done => requestAnimationFrame(() => done(e.getClientRects()[0].toJSON())));
        }}""")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in ("mousePressed", "mouseReleased") if click else ():
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def click(self, selector):
        self.point_at(selector, click=True)

    def type(self, selector, text):
        self.each(selector, "(e.focus(), e.select())")
        self.call("Input.insertText", text=text)

    def download(self, selector) -> bytes:
        self.click(selector)
        event = self._wait_for("Browser.downloadProgress", state="completed")
        return (self._downloads / event["guid"]).read_bytes()

    def _seen(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def _wait_for(self, method, **wanted):
        while not (found := [e for e in self._seen(method) if wanted.items() <= e.items()]):
            self._receive()
        return found[-1]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_S)[0], "Chromium hangs"
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
