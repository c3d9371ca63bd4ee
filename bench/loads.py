"""Loads that check their answers: wrk for HTTP, and bench/load for the gRPC stream."""

import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.endpoint import Endpoint
from bench.harness import Failure, Settings, run
from bench.workload import Call

BEFORE_VERDICT = '"verdict":"'


@dataclass(frozen=True)
class Run:
    answers: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.answers / self.seconds

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s"


@dataclass(frozen=True)
class HttpRun(Run):
    sent: int
    p50_ms: float
    p99_ms: float


def http(
    settings: Settings,
    endpoint: Endpoint,
    path: str,
    bodies: Sequence[tuple[object, str]],
    *,
    ids: bool = False,
    connections: int | None = None,
    before_verdict: str = BEFORE_VERDICT,
) -> HttpRun:
    """Posts the bodies in a circle. Each comes with the verdict to expect.

    wrk cannot tell which request an answer belongs to, so verdicts are checked by their numbers: no verdict
    may come back more often than it was due, and no more may be missing than were under way at the end.
    """
    connections = connections or settings.connections
    file = settings.dir / "requests.txt"
    file.write_text("".join(f"{verdict} {json.dumps(body, separators=(',', ':'))}\n" for body, verdict in bodies))
    printed = run(
        *("wrk", "--threads", 1, "--connections", connections, "--duration", settings.seconds, "--timeout", 10),
        *("--header", f"Authorization: Bearer {endpoint.token}", "--header", "Content-Type: application/json"),
        *("--script", Path(__file__).with_name("wrk.lua"), endpoint.url + path),
        *("--", file, before_verdict, *([secrets.randbits(31)] if ids else [])),
    )
    done = json.loads(printed.splitlines()[-1])
    due, got = done["due"], done["got"]
    sent, answers = sum(due.values()), sum(got.values())
    # wrk makes one request at its start that it never sends.
    if done["errors"] or not answers or sent - answers > connections + 1 or any(got[v] > due.get(v, 0) for v in got):
        raise Failure(f"{endpoint.url}{path}: expected {due}, got {got}, with {done['errors']} errors")
    return HttpRun(answers, done["duration"] / 1e6, sent, done["p50"] / 1e3, done["p99"] / 1e3)


def stream(
    settings: Settings, agent: Endpoint, calls: Sequence[Call], *, count: int | None, seconds: int | None
) -> Run:
    """Sends the calls in a circle, `count` times or for `seconds`, and checks each verdict."""
    end = ("--calls", count) if count else ("--seconds", seconds or settings.seconds)
    printed = run(
        *(settings.binaries / "tollbook-load", "--ids", *end),
        env={**os.environ, "TOLLBOOK_URL": agent.url, "TOLLBOOK_TOKEN": agent.token},
        stdin="".join(json.dumps({**call.body(), "verdict": call.verdict}) + "\n" for call in calls),
    )
    return Run(**json.loads(printed))
