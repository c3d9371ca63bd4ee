"""What one agent waits for, with nobody to share a sync with."""

from collections.abc import Iterator

from bench import engines, gate, loads, workload
from bench.budget import MAX, Budget
from bench.endpoint import Endpoint
from bench.harness import Settings, alternate
from bench.report import Row, figure, ratio
from bench.sections.stream import WINDOW_SECONDS


def measure(settings: Settings) -> Iterator[Row]:
    """One caller over HTTP, a call at a time, beside Dogwood's durable engine in process"""
    engines.check_dogwood(settings)
    with gate.serve(settings, gate.init(settings)) as served:
        yield from compare(settings, served, served.agent(), None)
    with gate.serve(settings, gate.init(settings)) as served:
        budget = Budget.spent(served)
        budget.set_window(WINDOW_SECONDS)
        yield from compare(settings, served, budget.grandchild, (MAX, WINDOW_SECONDS))


def compare(settings: Settings, served: gate.Gate, agent: Endpoint, budget: tuple[int, int] | None) -> Iterator[Row]:
    calls, runs = workload.payments(), list[loads.HttpRun]()

    def over_http() -> float:
        runs.append(served.http(agent, calls, ids=True, connections=1))
        served.settle()
        return runs[-1].p50_ms

    ours, theirs = alternate(settings, over_http, lambda: round(engines.dogwood(settings, budget=budget).p50_ms, 3))
    yield figure(f"One caller over HTTP, {'under a' if budget else 'with no'} budget: median latency", ours, "ms", 3)
    yield figure("… its 99th percentile", (each.p99_ms for each in runs), "ms", 3)
    yield figure(f"… {engines.DOGWOOD} in process, each event synced: median latency", theirs, "ms", 3)
    yield ratio("… one caller's median / Dogwood's", ours, theirs, at_most=1)
