"""A `tollbook serve` of a section's own, with the settings that `init` writes."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import loads, workload
from bench.endpoint import Endpoint
from bench.harness import Failure, Settings, run, running, until

AUTHORIZE = "/v1/authorize"
IDLE_SECONDS = 0.3


@dataclass(frozen=True)
class Gate:
    settings: Settings
    folder: Path
    admin: Endpoint
    process: "subprocess.Popen[str]"

    def agent(self) -> Endpoint:
        identity = {"name": "supervisor", "role": "agent", "class": workload.CLASS, "environment": workload.ENVIRONMENT}
        return Endpoint(self.admin.url, self.admin.post("/v1/tokens", identity)["token"])

    def apply(self, policy: str) -> None:
        self.admin.post("/v1/policy", {"files": [{"name": "policy.yaml", "text": policy}]})

    def status(self) -> Any:
        return self.admin.get("/v1/status")

    def entries(self) -> int:
        return int(self.status()["head"]["seq"])

    def http(
        self, agent: Endpoint, calls: Sequence[workload.Call], *, ids: bool = False, connections: int | None = None
    ) -> loads.HttpRun:
        """One load, after which the ledger must hold an entry for each answer and none for a call never sent."""
        before = self.entries()
        bodies = [(call.body(), call.verdict) for call in calls]
        done = loads.http(self.settings, agent, AUTHORIZE, bodies, ids=ids, connections=connections)
        self.check_entries(before, done.answers, done.sent)
        return done

    def stream(
        self, agent: Endpoint, calls: Sequence[workload.Call], *, count: int | None = None, seconds: int | None = None
    ) -> loads.Run:
        """One load on the gRPC stream, each call with an id of its own."""
        before = self.entries()
        done = loads.stream(self.settings, agent, calls, count=count, seconds=seconds)
        self.check_entries(before, done.answers, done.answers)
        return done

    def check_entries(self, before: int, answers: int, sent: int) -> None:
        # This changes nothing, but waits for the commit of any calls that a load left unanswered.
        self.admin.post("/v1/resume", {})
        added = self.entries() - before
        if not answers <= added <= sent:
            raise Failure(f"{sent} calls got {answers} answers, but the ledger grew by {added} entries")

    def settle(self) -> None:
        """Waits for the work that follows a load: indexing and compaction. It would slow whoever runs next."""
        self.admin.get("/v1/checkpoint")
        if sys.platform != "linux":
            return

        def ticks() -> int:
            user, system = self.proc("stat").rpartition(")")[2].split()[11:13]
            return int(user) + int(system)

        def is_idle() -> bool:
            before = ticks()
            time.sleep(IDLE_SECONDS)
            return ticks() - before <= 1

        until("the gate is idle", is_idle)

    def peak_mib(self) -> float:
        return next(int(line.split()[1]) for line in self.proc("status").splitlines() if "VmHWM" in line) / 1024

    def proc(self, name: str) -> str:
        """Only Linux has these files."""
        return Path(f"/proc/{self.process.pid}/{name}").read_text()


def bytes_on_disk(folder: Path) -> int:
    """Of a gate that has stopped, and so has moved its write-ahead log into compressed tables."""
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def init(settings: Settings, policy: str = workload.POLICY, *, keys_from: Path | None = None) -> Path:
    folder = settings.folder()
    (folder / "policy.yaml").write_text(policy)
    run(settings.tollbook, "init", "--dir", folder, *(("--keys-from", keys_from) if keys_from else ()))
    return folder


@contextmanager
def serve(settings: Settings, folder: Path, *flags: str) -> Iterator[Gate]:
    log = folder / "serve.log"
    argv = (settings.tollbook, "serve", "--json", "--dir", folder, "--listen", "127.0.0.1:0", *flags)
    with log.open("a") as stderr, running(*argv, stdout=subprocess.PIPE, stderr=stderr) as process:
        announced = process.stdout.readline() if process.stdout else ""
        if not announced:
            raise Failure(f"the gate did not start: {log.read_text().strip()}")
        admin = Endpoint(json.loads(announced)["url"], (folder / "admin.token").read_text().strip())
        yield Gate(settings, folder, admin, process)
