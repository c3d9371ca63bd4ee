"""Tollbook, Open Policy Agent and Cerbos, on the same calls and cores."""

from collections.abc import Iterator, Sequence
from functools import partial

from bench import gate, loads, servers, workload
from bench.harness import Settings, alternate
from bench.report import Bar, Row, figure, ratio


def measure(settings: Settings) -> Iterator[Row]:
    """Over HTTP, beside OPA with and without its decision log, and Cerbos with its audit log"""
    calls = workload.mixed()
    with (
        gate.serve(settings, gate.init(settings)) as served,
        servers.opa(settings, light=True, logs=False) as silent,
        servers.opa(settings, light=True, logs=True) as logging,
        servers.cerbos(settings) as cerbos,
        servers.opa(settings, light=False, logs=False) as full_silent,
        servers.opa(settings, light=False, logs=True) as full_logging,
    ):
        agent, peers = served.agent(), (silent, logging, cerbos, full_silent, full_logging)
        servers.compare(calls, agent, peers)

        def load() -> loads.HttpRun:
            done = served.http(agent, calls)
            served.settle()
            return done

        ours, *theirs = alternate(settings, load, *(partial(peer.http, calls) for peer in peers))
    group = f"Over HTTP, {settings.connections} connections"
    yield from rows(settings, "Tollbook, every answer synced", ours, Bar(group, "Tollbook", syncs=True))
    for peer, runs in zip(peers, theirs, strict=True):
        is_best = peer not in (full_silent, full_logging)
        label = peer.name.replace(" lightest rules,", "")
        yield from rows(settings, peer.name, runs, Bar(group, label, syncs=False) if is_best else None)

    tollbook, no_log, with_log, of_cerbos, full_no_log, full_with_log = (
        [each.rate for each in runs] for runs in (ours, *theirs)
    )
    yield ratio("Tollbook / OPA, full rules, with its log", tollbook, full_with_log)
    yield ratio("Tollbook / OPA, full rules, with no log", tollbook, full_no_log)
    # The targets are held against the lightest rules, where each peer is at its best.
    yield ratio("Tollbook / OPA, lightest rules, with its log", tollbook, with_log, at_least=3)
    yield ratio(
        "… their 99th percentiles", *([each.p99_ms for each in runs] for runs in (ours, theirs[1])), at_most=0.5
    )
    yield ratio("Tollbook / OPA, lightest rules, with no log", tollbook, no_log, at_least=1)
    yield ratio("Tollbook / Cerbos, lightest rules, with its log", tollbook, of_cerbos, at_least=6)


def rows(settings: Settings, contender: str, runs: Sequence[loads.HttpRun], bar: Bar | None = None) -> Iterator[Row]:
    rates = (each.rate for each in runs)
    yield figure(f"HTTP, {settings.connections} connections: {contender}", rates, "calls/s", bar=bar)
    yield figure("… its 99th percentile", (each.p99_ms for each in runs), "ms", 1)
