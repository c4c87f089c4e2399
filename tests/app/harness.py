"""A server in a process of its own, a tab that fails on any error or outside request, and small files."""

import http.client
import re
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import polars as pl

from tests.report.browser import PHONE

LEADER, COPIER, OTHER = "</script><img src=x onerror=alert(1)>", "=1+1 {{7*7}} --price", "../東京"
FIRST_DAY = datetime(2025, 1, 6)
CASES = Path(__file__).with_name("cases")
SLOW_MS = 300_000
"""Kernels may have to be compiled, on a busy machine."""


class Served:
    def __init__(self, folder):
        self.folder = folder
        self.start()

    def start(self):
        command = [sys.executable, "-m", "undercut", "serve", self.folder, "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=self.folder.parent)
        self.address = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.parts = urlsplit(self.address)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def ask(self, path, method="GET", body=None, **headers):
        """A path that starts with a slash is sent without the secret."""
        connection = http.client.HTTPConnection(self.parts.netloc)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path if path.startswith("/") else self.parts.path + path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
        connection.close()
        return response


class Tab:
    def __init__(self, browser, served):
        self.served, self.faults = served, []
        self.page = page = browser.new_page(viewport=PHONE, reduced_motion="reduce")
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(served.address) or self.faults.append(sent.url))

    def close(self):
        self.page.close()
        assert not self.faults

    def open(self, path=""):
        self.page.goto(self.served.address + path)
        return self.settled()

    def settled(self):
        """The page's text, once no work is under way. It names no flag, and fits a phone."""
        self.page.wait_for_selector(_IDLE, timeout=SLOW_MS)
        self.page.wait_for_load_state()
        seen = self.page.evaluate(_SEEN)
        assert seen["width"] <= PHONE["width"]
        flags = re.findall(r".{0,40}(?<![\w-])(?<!\} )--[a-z]+", seen["messages"])  # but for COPIER's own
        assert not flags, flags
        assert not seen["unlabelled"]
        return seen["text"]

    def press(self, name, role="button", wait=True):
        """By keyboard, as every button and link must work."""
        with self.page.expect_navigation():
            self.page.get_by_role(role, name=name).first.press("Enter")
        return self.settled() if wait else None

    def drop(self, files):
        """`files` holds bytes by name."""
        given = [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
        with self.page.expect_navigation():
            self.page.set_input_files("input[type=file]", given)
        return self.settled()

    def drag_in(self, *paths):
        """As from the desktop, which is the only way to give a folder."""
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [str(Path(path).resolve()) for path in paths], "dragOperationsMask": 1}
        with self.page.expect_navigation():
            for step in ("dragEnter", "dragOver", "drop"):
                session.send("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 200, "data": data})
        return self.settled()

    def asked(self, label):
        """The control beside the message that asks for it."""
        return self.page.locator(".ask").get_by_label(label, exact=True)

    def begin(self, *names, section=""):
        """A new case, from files among the `CASES`."""
        self.open(section)
        return self.drop(cases(*names))

    def double_click(self, name):
        with self.page.expect_navigation():
            self.page.get_by_role("button", name=name).dblclick(delay=20)
        return self.settled()

    def control(self, label):
        return self.page.get_by_label(label, exact=True)

    def download(self, name, role="link"):
        with self.page.expect_download() as download:
            self.page.get_by_role(role, name=name).press("Enter")
        return download.value.path().read_bytes()

    @property
    def path(self):
        return self.page.url.removeprefix(self.served.address)


_IDLE = "main:not(:has([data-progress], [aria-busy=true])) + footer"
_SEEN = """() => {
    const main = document.querySelector("main"), copy = main.cloneNode(true);
    copy.querySelectorAll(".command, script").forEach(one => one.remove());
    const fields = [...main.querySelectorAll("select, input:not([type=hidden])")];
    return {
        text: main.innerText,
        messages: copy.textContent,
        width: document.documentElement.scrollWidth,
        unlabelled: fields.filter(one => !one.labels.length && !one.ariaLabel).map(one => one.outerHTML),
    };
}"""


def cases(*names):
    return {name: (CASES / name).read_bytes() for name in names}


def chains(days=56, sizes=(0.01, 0.015, 0.02, 0.025, 0.03)):
    """Three chains in two towns. One repeats another's changes two minutes later."""
    rng, rows = np.random.default_rng(15), []
    for town in ("Ashby", "Écully"):
        moves = {
            firm: (
                np.sort(rng.integers(0, days * 86_400, 4 * days)),
                rng.choice([*(-size for size in sizes), *sizes], 4 * days),
            )
            for firm in (LEADER, OTHER)
        }
        moves[COPIER] = moves[LEADER][0] + 120, moves[LEADER][1]
        for firm, (seconds, steps) in moves.items():
            for second, price in zip(seconds.tolist(), 10 * np.exp(steps.cumsum()), strict=True):
                rows.append(
                    (FIRST_DAY + timedelta(seconds=second), f"{firm} {town}", firm, town, round(price, 2))
                )
    return pl.DataFrame(rows, ["Date", "Outlet name or so", "Brand", "Market", "Price"], orient="row")
