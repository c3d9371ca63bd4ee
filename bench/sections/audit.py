"""Whether reading the ledger keeps up with writing it."""

import gzip
import http.server
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench import gate, workload
from bench.budget import Budget
from bench.harness import PATIENCE_SECONDS, Failure, Settings, alternate, progress, run
from bench.report import Row, figure, memory, ratio

FEW = 10_000
RUN = "incident"
# They are spread evenly through the ledger.
RUN_CALLS = 20
TIMELINES = 200
# A child's peak memory starts at its parent's, so a command is started by a new, small Python and not by this one.
MEASURER = """
import os, sys, time
start = time.monotonic()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.monotonic() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Ledger:
    folder: Path
    entries: int
    calls: int


@dataclass(frozen=True)
class Pass:
    """One pass over a ledger, or one load."""

    rate: float
    peak_mib: float = 0

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s"


def measure(settings: Settings) -> Iterator[Row]:
    """Verify, replay and export against the rate of writing; a timeline on a large ledger and a small one"""
    progress(f"  filling a ledger with {settings.ledger_calls:,} calls")
    large, small = fill(settings, settings.ledger_calls), fill(settings, FEW)
    yield from against_writing(settings, large, READERS)
    yield from timelines(settings, large, small)


def fill(settings: Settings, count: int) -> Ledger:
    folder, calls = gate.init(settings), workload.payments()
    with gate.serve(settings, folder) as served:
        agent = Budget.spent(served).grandchild
        for call in calls[:RUN_CALLS]:
            served.stream(agent, calls, count=max(1, count // RUN_CALLS))
            agent.post(gate.AUTHORIZE, {**call.body(), "run": RUN})
        # This also brings the index up to date.
        served.admin.get("/v1/checkpoint")
        return Ledger(folder, served.entries(), served.admin.get("/v1/report")["total"]["allow"])


def against_writing(settings: Settings, ledger: Ledger, readers: Mapping[str, "Reader"]) -> Iterator[Row]:
    def write() -> Pass:
        with gate.serve(settings, gate.init(settings)) as served:
            return Pass(served.http(Budget.spent(served).grandchild, workload.payments(), ids=True).rate)

    def contender(reader: Reader) -> Callable[[], Pass]:
        return lambda: reader.read(settings, ledger)

    written, *read = alternate(settings, write, *map(contender, readers.values()))
    base = [each.rate for each in written]
    yield figure("HTTP, writing payments with ids under a budget", base, "calls/s")
    for (name, reader), passes in zip(readers.items(), read, strict=True):
        rates, peak = [each.rate for each in passes], max(each.peak_mib for each in passes)
        yield figure(f"{name}, over {ledger.calls:,} such calls", rates, "calls/s")
        yield ratio("… / writing", rates, base, at_least=reader.target)
        yield memory("… its peak memory", peak)


def timelines(settings: Settings, large: Ledger, small: Ledger) -> Iterator[Row]:
    def milliseconds(served: gate.Gate) -> float:
        start = time.monotonic()
        calls = served.admin.get(f"/v1/timeline?run={RUN}")["calls"]
        if len(calls) != RUN_CALLS:
            raise Failure(f"the timeline has {len(calls)} calls, not {RUN_CALLS}")
        return (time.monotonic() - start) * 1e3

    def contender(served: gate.Gate) -> Callable[[], float]:
        return lambda: round(median(milliseconds(served) for _ in range(TIMELINES)), 3)

    with gate.serve(settings, large.folder) as on_large, gate.serve(settings, small.folder) as on_small:
        slow, quick = alternate(settings, contender(on_large), contender(on_small))
    yield figure(f"Timeline of a run of {RUN_CALLS} calls, among {small.calls:,}", quick, "ms", 2)
    yield figure(f"… among {large.calls:,}", slow, "ms", 2)
    yield ratio("Time for a timeline, large ledger / small", slow, quick, at_most=2)


def command(settings: Settings, ledger: Ledger, name: str, expected: Mapping[str, object]) -> Pass:
    argv = (settings.tollbook, name, "--json", "--dir", ledger.folder)
    printed, usage = run(sys.executable, "-I", "-S", "-c", MEASURER, *argv).splitlines()
    if any(json.loads(printed)[field] != value for field, value in expected.items()):
        raise Failure(f"`{name}` should give {expected}, and gave {printed}")
    seconds, peak_mib = map(float, usage.split())
    return Pass(ledger.calls / seconds, peak_mib)


def verify(settings: Settings, ledger: Ledger) -> Pass:
    return command(settings, ledger, "verify", {"entries": ledger.entries})


def replay(settings: Settings, ledger: Ledger) -> Pass:
    return command(settings, ledger, "replay", {"judged": ledger.calls, "changed": 0})


def export(settings: Settings, ledger: Ledger, sink: Mapping[str, object], arrived: Callable[[], int]) -> Pass:
    """Times a gate from its start until a new sink has every entry."""
    config = ledger.folder / "tollbook.yaml"
    original = config.read_text()
    config.write_text(json.dumps({"export": [{"name": f"sink-{time.time_ns()}", "heartbeat": "off", **sink}]}))
    start = time.monotonic()
    with gate.serve(settings, ledger.folder) as served:
        while (status := served.admin.get("/v1/export")["sinks"][0])["cursor"] < ledger.entries:
            if status["problem"] or time.monotonic() - start > PATIENCE_SECONDS:
                raise Failure(f"the sink is held up: {status}")
            time.sleep(0.05)
        done = Pass(ledger.calls / (time.monotonic() - start), served.peak_mib())
    config.write_text(original)
    if (count := arrived()) != ledger.entries:
        raise Failure(f"{count} events arrived, for {ledger.entries} entries")
    return done


def export_lines(settings: Settings, ledger: Ledger) -> Pass:
    path = (settings.dir / "events.jsonl").absolute()

    def lines() -> int:
        with path.open("rb") as file:
            count = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(2**20), b""))
        path.unlink()
        return count

    return export(settings, ledger, {"kind": "jsonl", "path": str(path)}, lines)


def export_splunk(settings: Settings, ledger: Ledger) -> Pass:
    bodies: list[bytes] = []

    def events() -> int:
        return sum(gzip.decompress(body).count(b'"tollbook_id"') for body in bodies)

    with collector(bodies) as url:
        return export(settings, ledger, {"kind": "splunk", "url": url, "token": "bench"}, events)


@contextmanager
def collector(bodies: list[bytes]) -> Iterator[str]:
    """Answers as an HTTP Event Collector does. It only keeps the bodies, since it shares the gate's cores."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            answer = b'{"text":"Success","code":0}'
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Reader:
    read: Callable[[Settings, Ledger], Pass]
    # How many times as fast as writing.
    target: float


READERS = {
    "`verify`": Reader(verify, 3),
    "`replay`": Reader(replay, 3),
    "Export to JSON Lines": Reader(export_lines, 1.5),
    "Export to a stand-in for Splunk": Reader(export_splunk, 1.5),
}
