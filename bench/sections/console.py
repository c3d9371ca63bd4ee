"""Whether the console's pages stay quick as the ledger grows."""

import http.cookiejar
import re
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from statistics import median

from bench import gate
from bench.harness import PATIENCE_SECONDS, Failure, Settings, alternate, progress
from bench.report import Row, figure, ratio
from bench.sections.audit import FEW, RUN, fill

LOADS = 7
# Each page, and a text that shows that it was drawn.
PAGES = {
    "/inbox": "Nothing waits",
    "/incidents": "Older entries",
    f"/incidents?run={RUN}": "<tbody>",
    "/incidents?verdict=deny": "No entry matches",
    "/incidents?arg=nobody": "No entry matches",
    "/incidents?arg=to=acme": "Older entries",
    f"/incidents/run?run={RUN}": "Step by step",
    "/incidents/entries/5000": "What each layer found",
    "/replay": "<textarea",
    "/overview": "In the latest",
}


class Visitor:
    """An admin who has signed in by a link."""

    def __init__(self, served: gate.Gate) -> None:
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        self.url, self.opener = served.admin.url, urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        self.load("/links/open", "Inbox", served.admin.post("/links", {})["path"].partition("?")[2])
        self.policy = served.admin.get("/v1/policy")["files"][0]["text"]
        self.until, self.since = (
            served.admin.get(f"/v1/entries?after={after}&limit=1")["entries"][0]["time"]
            for after in (FEW // 2, served.entries() - FEW // 2)
        )

    def load(self, path: str, expected: str, form: str | None = None) -> str:
        with self.opener.open(self.url + path, form.encode() if form else None, PATIENCE_SECONDS) as response:
            page: str = response.read().decode()
        if expected not in page:
            raise Failure(f"{path} lacks `{expected}`")
        return page

    def replay_form(self, since: str = "", until: str = "") -> str:
        [csrf, *_] = re.findall('name="csrf" value="([^"]+)', self.load("/replay", "csrf"))
        return urllib.parse.urlencode({"csrf": csrf, "policy": self.policy, "since": since, "until": until})

    def timer(self, path: str, expected: str, form: str | None = None, loads: int = LOADS) -> Callable[[], float]:
        def milliseconds() -> float:
            start = time.monotonic()
            self.load(path, expected, form)
            return (time.monotonic() - start) * 1e3

        return lambda: round(median(milliseconds() for _ in range(loads)), 2)


def measure(settings: Settings) -> Iterator[Row]:
    """Each page of the console, on a large ledger and a small one"""
    progress(f"  filling a ledger with {settings.ledger_calls:,} calls")
    large, small = fill(settings, settings.ledger_calls), fill(settings, FEW)
    with gate.serve(settings, large.folder) as on_large, gate.serve(settings, small.folder) as on_small:
        on_large.settle()
        on_small.settle()
        visitors = Visitor(on_large), Visitor(on_small)
        timers = {f"`{path}`": [each.timer(path, text) for each in visitors] for path, text in PAGES.items()}
        timers[f"Replay of the first {FEW // 2:,} entries"] = [
            each.timer("/replay", "No verdict changes", each.replay_form(until=each.until)) for each in visitors
        ]
        for name, contenders in timers.items():
            slow, quick = alternate(settings, *contenders)
            yield figure(f"{name}, among {small.calls:,} calls", quick, "ms", 1)
            yield ratio(f"… among {large.calls:,} / that", slow, quick, at_most=2)

        # The state at a range's start is built from all that came before it.
        late = (each.timer("/replay", "No verdict changes", each.replay_form(since=each.since), 1) for each in visitors)
        slow, quick = alternate(settings, *late)
        yield figure(f"Replay of the last {FEW // 2:,} entries, among {small.calls:,} calls", quick, "ms", 1)
        yield figure(f"… among {large.calls:,}", slow, "ms", 1)
