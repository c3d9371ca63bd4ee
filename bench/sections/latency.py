"""What one agent waits for, with nobody to share a sync with."""

from collections.abc import Iterator

from bench import engines, gate, loads, workload
from bench.harness import Settings, alternate
from bench.report import Row, figure, ratio


def measure(settings: Settings) -> Iterator[Row]:
    """One caller over HTTP, a call at a time, beside Dogwood's durable engine in process"""
    engines.check_dogwood(settings)
    with gate.serve(settings, gate.init(settings)) as served:
        agent, calls = served.agent(), workload.payments()
        runs: list[loads.HttpRun] = []

        def over_http() -> float:
            runs.append(served.http(agent, calls, ids=True, connections=1))
            return runs[-1].p50_ms

        ours, theirs = alternate(settings, over_http, lambda: round(engines.dogwood(settings).p50_ms, 3))
    yield figure("One caller over HTTP: median latency", ours, "ms", 3)
    yield figure("… its 99th percentile", (each.p99_ms for each in runs), "ms", 3)
    yield figure(f"{engines.DOGWOOD} in process, each event synced: median latency", theirs, "ms", 3)
    yield ratio("One caller's median / Dogwood's", ours, theirs, at_most=1)
