"""Tollbook committing through NATS JetStream, beside Open Policy Agent on the same cores."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from bench import gate, loads, servers, workload
from bench.endpoint import Endpoint
from bench.harness import Failure, Settings, alternate, free_port, run, running, until
from bench.report import Row, ratio
from bench.sections import http

# The name, the number of NATS servers, and each node's role.
SHAPES = (
    ("one evaluator, one NATS server", 1, ("evaluator",)),
    ("one evaluator, three NATS servers", 3, ("evaluator",)),
    ("two evaluators, approval, audit, three NATS servers", 3, ("evaluator", "evaluator", "approval", "audit")),
)


def measure(settings: Settings) -> Iterator[Row]:
    """Through one and three NATS servers, beside OPA with its decision log"""
    if not shutil.which(settings.nats_server):
        raise Failure(f"there is no `{settings.nats_server}`; install it, or give its path with --nats-server")
    version = run(settings.nats_server, "--version").rpartition("v")[2].strip()
    syncs = [int(part) for part in version.split(".")[:2]] >= [2, 10]
    calls = workload.mixed()
    with ExitStack() as stack:
        theirs = stack.enter_context(servers.opa(settings, light=True, logs=True))
        clusters = [stack.enter_context(serve(settings, count, roles, syncs=syncs)) for _, count, roles in SHAPES]
        agents = [cluster.leader.agent() for cluster in clusters]
        servers.compare(calls, agents[0], [theirs])
        ours = [partial(cluster.http, agent, calls) for cluster, agent in zip(clusters, agents, strict=True)]
        *results, base = alternate(settings, *ours, partial(theirs.http, calls))
    yield Row(f"nats-server {version}", "`sync_interval: always`" if syncs else "**acknowledges before it syncs**")
    yield from http.rows(settings, theirs.name, base)
    for (name, count, _), runs in zip(SHAPES, results, strict=True):
        yield from http.rows(settings, name, runs)
        rates = ([each.rate for each in side] for side in (runs, base))
        yield ratio("… / OPA with its log", *rates, at_least=1 if count == 1 else None)


@dataclass(frozen=True)
class Cluster:
    leader: gate.Gate
    followers: Sequence[gate.Gate]

    def http(self, agent: Endpoint, calls: Sequence[workload.Call]) -> loads.HttpRun:
        """One load, after which every copy must come to the same head. So no follower's work runs into the next."""
        done = self.leader.http(agent, calls)
        head = self.leader.status()["head"]
        until("the copies agree", lambda: all(node.status()["head"] == head for node in self.followers))
        return done


@contextmanager
def serve(settings: Settings, nats_servers: int, roles: Sequence[str], *, syncs: bool) -> Iterator[Cluster]:
    """Each node begins once the one before it is ready, so the first leads."""
    with ExitStack() as stack:
        urls = stack.enter_context(nats(settings, nats_servers, syncs=syncs))
        nodes: list[gate.Gate] = []
        for role in roles:
            folder = gate.init(settings, keys_from=nodes[0].folder if nodes else None)
            node = stack.enter_context(gate.serve(settings, folder, "--nats", urls, "--role", role))
            until(f"the {role} is ready", partial(node.admin.get, "/readyz"))
            nodes.append(node)
        yield Cluster(nodes[0], nodes[1:])


@contextmanager
def nats(settings: Settings, count: int, *, syncs: bool) -> Iterator[str]:
    """Gives the servers' URLs, with commas between them."""
    addresses = [(f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}") for _ in range(count)]
    routes = [f"nats://{route}" for _, route in addresses]
    with ExitStack() as stack:
        for number, (listen, route) in enumerate(addresses):
            folder = settings.folder()
            config = {
                "server_name": f"nats-{number}",
                "listen": listen,
                "jetstream": {"store_dir": str(folder), **({"sync_interval": "always"} if syncs else {})},
                **({"cluster": {"name": "bench", "listen": route, "routes": routes}} if count > 1 else {}),
            }
            file = folder / "nats.conf"
            file.write_text(json.dumps(config, indent=2, ensure_ascii=False))
            log = stack.enter_context((folder / "nats.log").open("a"))
            stack.enter_context(running(settings.nats_server, "--config", file, stdout=log, stderr=log))
        yield ",".join(f"nats://{listen}" for listen, _ in addresses)
