"""Verifies approvals' webhooks, and follows their links in Chromium on a phone's screen.

Run it with a Python that has selenium and standardwebhooks, as `.ci/full` does.
"""

import argparse
import base64
import json
import queue
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import ASKS, OUTPUT, Gateway, ending, environment, expect, fake, serve
from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.support.wait import WebDriverWait
from standardwebhooks import Webhook, WebhookVerificationError

WIDTH, HEIGHT = 390, 844
SECRET = "whsec_" + base64.b64encode(fake("signing").encode()).decode()
MARKUP = '</pre></dd><b id="injected">&lt;bold</b>'
COMMAND = f"echo ran >> runs; {ASKS}; echo '{MARKUP}' {'long' * 75} > /dev/null"
SESSION = MARKUP + "s" * 80
deliveries: queue.Queue[tuple[bytes, dict[str, str]]] = queue.Queue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        deliveries.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response_only(204)
        self.end_headers()


def delivered() -> dict[str, Any]:
    body, headers = deliveries.get(timeout=20)
    with suppress(WebhookVerificationError):
        Webhook(SECRET).verify(body + b" ", headers)
        raise AssertionError("a changed body was verified")
    message = Webhook(SECRET).verify(body, headers)
    expect(message["type"] == "approval.requested", message)
    return dict(message["data"])


@contextmanager
def phone(scratch: Path) -> Iterator[Chrome]:
    options = ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    # Chromium's own sandbox does not start as root.
    for argument in ("--headless", "--no-sandbox", f"--user-data-dir={scratch}/chromium"):
        options.add_argument(argument)
    screen = {"width": WIDTH, "height": HEIGHT, "pixelRatio": 2, "mobile": True, "touch": True}
    options.add_experimental_option("mobileEmulation", {"deviceMetrics": screen})
    with Chrome(
        options, ChromeService("/usr/bin/chromedriver", env=environment(scratch))
    ) as chrome:
        yield chrome


def shows(chrome: Chrome, title: str, picture: str) -> None:
    WebDriverWait(chrome, 20).until(lambda _: chrome.title.startswith(title), f"not {title!r}")
    expect(chrome.save_screenshot(OUTPUT / f"page-{picture}.png"), "no screenshot was saved")
    widths = chrome.execute_script("return [innerWidth, document.documentElement.scrollWidth]")
    expect(widths == [WIDTH, WIDTH], f"the page scrolls sideways: {widths}")


def tap(chrome: Chrome, label: str) -> None:
    button = chrome.find_element("xpath", f"//button[starts-with(., '{label}')]")
    box = chrome.execute_script(
        "arguments[0].scrollIntoView(); return arguments[0].getBoundingClientRect()", button
    )
    point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    for kind, points in (("touchStart", [point]), ("touchEnd", [])):
        chrome.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def decide(gateway: Gateway, chrome: Chrome, token: str, label: str, title: str) -> str:
    """Taps that button for a new command, and returns the command's last event."""
    approver = gateway.token("approver")
    with gateway.run(token, COMMAND, session=SESSION) as stream:
        asked, data = next(stream), delivered()
        expect((data["id"], data["command"]) == (asked["id"], COMMAND), data)
        expect((link := urlsplit(data["url"])).netloc == gateway.address, link)
        for _ in range(2):
            chrome.get(data["url"])
            shows(chrome, "Run this command?", "question")
        with gateway.send(approver, "GET", "/v1/approvals") as response:
            waiting = [one["id"] for one in json.load(response)]
        expect(waiting == [asked["id"]], "opening the link decided")
        text = chrome.find_element("tag name", "main").text
        expect(COMMAND in text and SESSION in text, text)
        expect(not chrome.find_elements("id", "injected"), "markup became an element")
        heights = [one.size["height"] for one in chrome.find_elements("tag name", "button")]
        expect(len(heights) == 2 and min(heights) >= 44, f"the buttons' heights are {heights}")
        tap(chrome, label)
        shows(chrome, title, title.lower())
        last = ending(stream)[1]
    chrome.get(data["url"])
    shows(chrome, "This link has ended", "ended")
    expect(not chrome.find_elements("tag name", "button"), "a dead link has buttons")
    with gateway.send("", "POST", link.path, b"decision=once", 404):
        return str(last["event"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    OUTPUT.mkdir(parents=True, exist_ok=True)
    receiver = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    with tempfile.NamedTemporaryFile("w") as secret:
        print(SECRET, file=secret, flush=True)
        url = f"http://127.0.0.1:{receiver.server_port}/"
        settings = f'[gateway.webhook]\nurl = "{url}"\nsecret_file = "{secret.name}"\n'
        with serve(binary, settings) as gateway, phone(gateway.scratch) as chrome:
            token = gateway.add_profile("acme")
            for label, title, event in (
                ("Approve", "Approved", "exit"),
                ("Deny", "Denied", "denied"),
            ):
                expect(decide(gateway, chrome, token, label, title) == event, f"no {event} event")
                with gateway.run(token, "cat runs") as stream:
                    expect((runs := ending(stream)[0]) == "ran\n", f"after {label}: {runs!r}")
    expect(deliveries.empty(), "a webhook came twice")
    print(f"page: approved once and denied once; the screenshots are in {OUTPUT}")


if __name__ == "__main__":
    main()
