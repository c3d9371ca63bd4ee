"""The fastest way in, beside the one peer that also syncs each decision."""

from collections.abc import Iterator

from bench import engines, gate, workload
from bench.budget import MAX, Budget
from bench.engines import DOGWOOD
from bench.harness import Settings, alternate
from bench.report import Bar, Row, figure, ratio

WINDOW_SECONDS = 1
GROUP = "Payments under a sliding budget"


def measure(settings: Settings) -> Iterator[Row]:
    """One gRPC stream under a budget, beside Dogwood's durable engine in process"""
    engines.check_dogwood(settings)
    with gate.serve(settings, gate.init(settings)) as served:
        budget, calls = Budget.spent(served), workload.payments()
        budget.set_window(WINDOW_SECONDS)

        def stream() -> float:
            rate = served.stream(budget.grandchild, calls).rate
            served.settle()
            return round(rate)

        ours, same, bare = alternate(
            settings,
            stream,
            lambda: round(engines.dogwood(settings, budget=(MAX, WINDOW_SECONDS)).rate),
            lambda: round(engines.dogwood(settings).rate),
        )
    bar = Bar(GROUP, "Tollbook, one gRPC stream", syncs=True)
    yield figure("One gRPC stream: a grandchild, ids, a shared budget", ours, "calls/s", bar=bar)
    bar = Bar(GROUP, f"{DOGWOOD} in process", syncs=True)
    yield figure(f"{DOGWOOD} in process, each event synced, under the same budget", same, "calls/s", bar=bar)
    bar = Bar(GROUP, f"{DOGWOOD}, with no budget", syncs=True)
    yield figure("… with no budget", bare, "calls/s", bar=bar)
    yield ratio("The stream / Dogwood under the same budget", ours, same, at_least=30)
    yield ratio("The stream / Dogwood with no budget", ours, bare, at_least=30)
