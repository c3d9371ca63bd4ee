"""The policy's own work, with no server, state or disk: from a call's JSON text to its verdict, on one thread."""

from collections.abc import Iterator

from bench import engines
from bench.harness import Settings, alternate
from bench.report import Row, figure, ratio
from bench.workload import catalog

CALLS_PER_TOOL = 10


def measure(settings: Settings) -> Iterator[Row]:
    """Judgement alone on a large policy, in process, beside Cedar"""
    calls = catalog.calls(settings.tools, settings.tools * CALLS_PER_TOOL)
    results = alternate(
        settings,
        lambda: engines.tollbook(settings, calls),
        lambda: engines.cedar(settings, calls, sliced=False),
        lambda: engines.cedar(settings, calls, sliced=True),
    )
    ours, whole, sliced = ([each.rate for each in runs] for runs in results)
    yield figure(f"Judgement alone, {settings.tools:,} tools and rules: Tollbook", ours, "calls/s")
    yield figure(f"… Cedar {engines.version('cedar-policy')}, the whole policy set", whole, "calls/s")
    yield figure("… Cedar, sliced by action beforehand", sliced, "calls/s")
    yield ratio("Tollbook / Cedar, the whole policy set", ours, whole, at_least=2)
    yield ratio("Tollbook / Cedar, sliced", ours, sliced, at_least=2)
