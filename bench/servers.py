"""The peers that answer over HTTP: Open Policy Agent and Cerbos. Neither syncs its log, and neither checks a token."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import gate, loads, workload
from bench.endpoint import Endpoint
from bench.harness import Failure, Settings, free_port, run, running, until
from bench.workload import Call


@dataclass(frozen=True)
class Dialect:
    """How a peer is asked, and how its answers and its log are read."""

    health: str
    path: str
    # The body for a call, and the verdict that it is owed, as the peer spells it.
    request: Callable[[Call], tuple[object, str]]
    before_verdict: str
    in_each_log_line: bytes


@dataclass(frozen=True)
class Peer:
    name: str
    settings: Settings
    endpoint: Endpoint
    dialect: Dialect
    log: Path | None

    def check(self, call: Call) -> None:
        body, verdict = self.dialect.request(call)
        answer = json.dumps(self.endpoint.post(self.dialect.path, body), separators=(",", ":"))
        if f'{self.dialect.before_verdict}{verdict}"' not in answer:
            raise Failure(f"{call} got {answer} from {self.name}")

    def http(self, calls: Sequence[Call]) -> loads.HttpRun:
        """One load, after which the log must hold a line for each answer."""
        dialect, log = self.dialect, self.log
        if log:
            log.write_bytes(b"")
        bodies = list(map(dialect.request, calls))
        done = loads.http(self.settings, self.endpoint, dialect.path, bodies, before_verdict=dialect.before_verdict)
        if log:
            until(
                f"{self.name} has logged its {done.answers} answers",
                lambda: log.read_bytes().count(dialect.in_each_log_line) >= done.answers,
            )
            # Or the next contender's syncs would wait for the kernel to write this file out.
            log.write_bytes(b"")
        return done


def compare(calls: Sequence[Call], agent: Endpoint, peers: Sequence[Peer]) -> None:
    """A load checks verdicts only by their numbers, so each call is first made alone."""
    for call in calls:
        if (verdict := agent.post(gate.AUTHORIZE, call.body())["verdict"]) != call.verdict:
            raise Failure(f"{call} got {verdict} from Tollbook")
        for peer in peers:
            peer.check(call)


@contextmanager
def opa(settings: Settings, *, light: bool, logs: bool) -> Iterator[Peer]:
    """Its access log is off."""

    def request(call: Call) -> tuple[object, str]:
        agent = {} if light else {"agent_class": workload.CLASS, "environment": workload.ENVIRONMENT}
        return {"input": {**call.body(), **agent}}, call.verdict

    version = run(installed("opa"), "version").split()[1]
    name = f"OPA {version}, {'lightest' if light else 'full'} rules, {'decision log' if logs else 'no log'}"
    address, output = f"127.0.0.1:{free_port()}", settings.folder() / "opa.log"
    argv = ["opa", "run", "--server", "--addr", address, "--skip-version-check", "--log-level", "error"]
    argv += ["--set", "decision_logs.console=true"] if logs else []
    dialect = Dialect("/health", "/v1/data/gate/decision", request, loads.BEFORE_VERDICT, b'"msg":"Decision Log"')
    peer = Peer(name, settings, unchecked(address), dialect, output if logs else None)
    with serving(peer, output, *argv, workload.LIGHT_REGO if light else workload.REGO):
        yield peer


@contextmanager
def cerbos(settings: Settings) -> Iterator[Peer]:
    """It logs decisions to a file. Its access log and metrics are off."""

    def request(call: Call) -> tuple[object, str]:
        resource = {"resource": {"kind": "tool", "id": "call", "attr": call.args}, "actions": [call.tool]}
        body = {"principal": {"id": "supervisor", "roles": ["agent"]}, "resources": [resource]}
        return body, "DENY" if call.verdict == "deny" else "ALLOW"

    quiet = ("env", "CERBOS_NO_TELEMETRY=1", installed("cerbos"))
    name = f"Cerbos {run(*quiet, '--version').split()[0]}, lightest rules, file audit log"
    address, folder, policies = f"127.0.0.1:{free_port()}", settings.folder().absolute(), settings.folder().absolute()
    shutil.copy(workload.CERBOS, policies)
    log = folder / "audit.log"
    config = {
        "server": {"httpListenAddr": address, "grpcListenAddr": f"127.0.0.1:{free_port()}", "metricsEnabled": False},
        "storage": {"driver": "disk", "disk": {"directory": str(policies), "watchForChanges": False}},
        "audit": {"enabled": True, "accessLogsEnabled": False, "backend": "file", "file": {"path": str(log)}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    dialect = Dialect("/_cerbos/health", "/api/check/resources", request, '"EFFECT_', b'"log.kind":"decision"')
    peer = Peer(name, settings, unchecked(address), dialect, log)
    argv = (*quiet, "server", "--log-level", "error", "--config", folder / "config.yaml")
    with serving(peer, folder / "cerbos.log", *argv):
        yield peer


def installed(program: str) -> str:
    if not (path := shutil.which(program)):
        raise Failure(f"there is no `{program}` on the PATH; `make bench` installs it, or says what it lacks")
    return path


def unchecked(address: str) -> Endpoint:
    """A peer is sent a token as Tollbook is, but is not made to check it."""
    return Endpoint(f"http://{address}", "unchecked")


@contextmanager
def serving(peer: Peer, output: Path, *argv: object) -> Iterator[None]:
    with output.open("a") as file, running(*argv, stdout=file, stderr=file) as process:
        until(f"{peer.name} is ready", lambda: process.poll() is not None or is_ready(peer))
        if process.poll() is not None:
            raise Failure(f"{peer.name} did not start: {output.read_text().strip()}")
        yield


def is_ready(peer: Peer) -> bool:
    try:
        peer.endpoint.get(peer.dialect.health)
    except OSError:
        return False
    return True
