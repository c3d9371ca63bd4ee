"""Whether a command's time grows with more than its job does.

Left out are those that other sections time (`serve`, `decide`, `mcp`, `hook`, `verify`), those that do not end
(`approvals watch`, `log --follow`), and those that need a cluster, a sink or a gate that has stopped.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench import budget, gate, workload
from bench.endpoint import Endpoint
from bench.harness import PATIENCE_SECONDS, Failure, Settings, alternate, progress, run
from bench.report import Row, figure, met
from bench.sections.audit import FEW, RUN, RUN_CALLS, fill
from bench.workload import catalog

# How much faster than its job a command's time may grow.
SLACK = 2
NUMBERS = itertools.count()
EXEC = "tools:\n  exec: { category: search, action: read, data_class: public }\n"
SEARCH = {"tool": "search_docs", "args": {"query": "invoices"}}


@dataclass(frozen=True)
class Place:
    """A running gate, and the values that commands name in braces."""

    served: gate.Gate
    agent: Endpoint
    size: int
    values: Mapping[str, object] = field(default_factory=dict)

    def propose(self, call: Mapping[str, object]) -> Any:
        return self.agent.post(gate.AUTHORIZE, call)

    def environment(self, *, as_agent: bool) -> dict[str, str]:
        caller = self.agent if as_agent else self.served.admin
        return {**os.environ, "TOLLBOOK_URL": caller.url, "TOLLBOOK_TOKEN": caller.token}


@dataclass(frozen=True)
class Command:
    line: str
    # What it must print, and at least how often; None is once for each tool or call of the input.
    prints: str
    times: int | None = 1
    exits: int = 0
    as_agent: bool = False
    # Whether its job grows with the input.
    grows: bool = False

    def milliseconds(self, place: Place) -> float:
        settings = place.served.settings
        scratch = settings.folder()
        values = {**place.values, "size": place.size, "name": fresh_name(), "new": scratch / "new"}
        values |= {name: make(place) for name, make in MADE.items() if f"{{{name}}}" in self.line + self.prints}
        argv = [str(settings.tollbook), *(word.format_map(values) for word in self.line.split())]
        with (scratch / "printed").open("w+b") as printed:
            start = time.perf_counter()
            done = subprocess.run(
                argv,
                env=place.environment(as_agent=self.as_agent),
                stdout=printed,
                stderr=subprocess.PIPE,
                timeout=PATIENCE_SECONDS,
            )
            milliseconds = (time.perf_counter() - start) * 1e3
            printed.write(done.stderr)
            printed.seek(0)
            text, due = self.prints.format_map(values).encode(), self.times or place.size
            if done.returncode != self.exits or sum(line.count(text) for line in printed) < due:
                printed.seek(0)
                problem = f"should print {text!r} {due} times, and exited with {done.returncode}"
                raise Failure(f"`{self.line}` {problem}: {printed.read(1_000).decode(errors='replace')}")
        shutil.rmtree(scratch)
        return round(milliseconds, 2)

    def name(self) -> str:
        """With each value that varies in capitals, as in a usage line."""
        return re.sub(r"{(\w+)}", lambda match: match[1].upper(), self.line)


def fresh_name() -> str:
    return f"name-{next(NUMBERS)}"


def an_agent(place: Place) -> str:
    place.served.admin.post("/v1/tokens", {"name": (name := fresh_name()), "role": "agent"})
    return name


def a_halted_agent(place: Place) -> str:
    place.served.admin.post("/v1/halt", {"agent": (name := an_agent(place)), "reason": "drill"})
    return name


def a_cleared_call(place: Place) -> object:
    return place.propose(SEARCH)["id"]


def a_run(place: Place) -> str:
    place.propose({**SEARCH, "run": (name := fresh_name())})
    return name


def an_approval(place: Place) -> object:
    payment = {"to": workload.VENDORS[0], "amount": 100, "memo": fresh_name()}
    return place.propose({"tool": "pay_invoice", "args": payment})["approval"]["id"]


def a_bundle(place: Place) -> Path:
    settings = place.served.settings
    file = settings.folder() / "bundle.json"
    run(settings.tollbook, "bundle", RUN, "--output", file, env=place.environment(as_agent=False))
    return file


def a_backup(place: Place) -> Path:
    folder = place.served.settings.folder() / "backup"
    run(place.served.settings.tollbook, "backup", "--dir", place.served.folder, folder)
    return folder


def another_policy(place: Place) -> Path:
    """The catalog's, with one cap lowered, by another amount each time."""
    file = catalog.write(place.served.settings.folder(), place.size)
    file.write_text(file.read_text().replace(f"> {catalog.cap(0)}", f"> {catalog.cap(0) - 1 - next(NUMBERS)}", 1))
    return file


# Values that are made afresh, untimed, for each command that names them.
MADE: Mapping[str, Callable[[Place], object]] = {
    "agent": an_agent,
    "halted": a_halted_agent,
    "call": a_cleared_call,
    "run": a_run,
    "approval": an_approval,
    "bundle": a_bundle,
    "backup": a_backup,
    "stricter": another_policy,
}
ALONE = (
    Command("--help", "Usage:"),
    Command("init --dir {new}", "admin.token"),
    Command("completions bash", "timeline"),
    Command("policy schema", '"exceptions"'),
    Command("policy posture strict", "rules:"),
    Command("pack list", "shell"),
    Command("pack show shell", "tools:"),
    Command("pack validate shell", "is good"),
    Command("pack test", " 0 failed"),
    Command("demo", "Verified"),
)
ON_POLICIES = (
    Command("policy check {policy}", "{size:,} tools", grows=True),
    Command("policy test {policy}", "ok    call", times=None, grows=True),
    Command("policy diff {stricter} {policy}", "cap-0000", exits=1, grows=True),
    Command("pack add shell --policy {stricter}", "Added it", grows=True),
    Command("policy apply {stricter}", "in force", grows=True),
    Command("policy rollback", "in force", grows=True),
    Command("policy show", "cap-", times=None, grows=True),
    Command("policy history", "admin"),
    Command("policy candidate {stricter}", "is the candidate", grows=True),
)
ON_LEDGERS = (
    Command("status", "leading"),
    Command("console", "/links/"),
    Command("token create {name} --role auditor", "tbk_"),
    Command("token list", "supervisor"),
    Command("token revoke {agent}", "{agent}"),
    Command("delegate {name}", "tbk_", as_agent=True),
    Command("agents", "grandchild"),
    Command("authorize search_docs {query}", "allow", as_agent=True),
    Command("outcome {call} succeeded", "Recorded", as_agent=True),
    Command("exec -- echo {name}", "{name}", as_agent=True),
    Command("approvals list", "{approval}"),
    Command("approvals show {approval}", "pay_invoice"),
    Command("approvals approve {approval}", "approved"),
    Command("approvals reject {approval}", "rejected"),
    Command("approvals ahead supervisor pay_invoice {payment} --id {name}", "approved"),
    Command("halt --agent {agent}", "{agent}"),
    Command("resume --agent {halted}", "{halted}"),
    Command("log --reverse -n 20 --verdict allow", "allow", times=20),
    Command(f"log --run {RUN}", "pay_invoice", times=RUN_CALLS),
    Command(f"timeline {RUN}", "pay_invoice", times=RUN_CALLS),
    Command("explain {seq}", "small-payments"),
    Command("checkpoint", "— "),
    Command("prove inclusion {seq}", "hash ", times=13),
    Command("prove consistency {seq}", "hash "),
    Command(f"bundle {RUN}", "checkpoint"),
    Command("verify --bundle {bundle} --key {key}", "pay_invoice", times=RUN_CALLS),
    Command("policy candidate {policy}", "is the candidate"),
    Command("policy candidate --clear", "candidate"),
    Command("export status", "no sinks"),
    Command("export range --after {seq} --before {later}", "pay_invoice", times=99),
    Command("log --arg amount=100", "escalate", grows=True),
    Command("report", "pay_invoice", grows=True),
    Command("log --json", "pay_invoice", times=None, grows=True),
    Command("export range", "pay_invoice", times=None, grows=True),
    Command("replay --policy {policy}", "no verdict differs", grows=True),
    Command("backup {new} --dir {dir}", "Copied", grows=True),
    Command("restore {backup} --dir {new}", "Copied", grows=True),
    Command("erase --run {run} -m drill", "Erased"),
    Command("erase --older-than 0s -m drill", "Erased", grows=True),
    # It lists the calls that have no outcome, which here is all of them.
    Command("halt", "Halted"),
)
ON_SHADOW_LEDGERS = (Command("policy learn --out {new}", "from {size:,} calls", grows=True),)


def measure(settings: Settings) -> Iterator[Row]:
    """Each command from start to exit, on a small and a large policy or ledger"""
    with gate.serve(settings, gate.init(settings)) as served:
        place = Place(served, served.agent(), 0)
        for command in ALONE:
            [runs] = alternate(settings, partial(command.milliseconds, place))
            yield figure(f"`{command.name()}`", runs, "ms", 1)
    yield from compare(settings, ON_POLICIES, with_tools, (catalog.FEW, settings.tools), "tools")
    # A pass over a whole ledger takes long enough to be timed once, and an erasure cannot be done twice.
    sizes, once = (FEW, settings.ledger_calls), replace(settings, rounds=1)
    progress(f"  filling a ledger with {settings.ledger_calls:,} calls")
    yield from compare(settings, ON_LEDGERS, with_calls, sizes, "calls", growing=once)
    yield from compare(once, ON_SHADOW_LEDGERS, with_shadow_calls, sizes, "calls")


def compare(
    settings: Settings,
    commands: Sequence[Command],
    make: Callable[[Settings, int], AbstractContextManager[Place]],
    sizes: tuple[int, int],
    unit: str,
    *,
    growing: Settings | None = None,
) -> Iterator[Row]:
    with make(settings, sizes[0]) as small, make(settings, sizes[1]) as large:
        for command in commands:
            turns = growing if command.grows and growing else settings
            runs = alternate(turns, *(partial(command.milliseconds, place) for place in (small, large)))
            quick, slow = map(median, runs)
            most = SLACK * (sizes[1] / sizes[0] if command.grows else 1)
            yield Row(
                f"`{command.name()}`, {sizes[0]:,} and {sizes[1]:,} {unit}",
                f"{quick:,.1f} and {slow:,.1f} ms",
                target=f"at most {most:g} times: {met(slow <= quick * most)}",
            )


@contextmanager
def with_tools(settings: Settings, size: int) -> Iterator[Place]:
    """Its tests have a scenario for each tool."""
    policy = catalog.write(settings.folder(), size)
    steps = [{"call": call.tool, "args": call.args, "expect": call.verdict} for call in catalog.calls(size, size)]
    scenarios = [{"name": f"call {number}", "steps": [step]} for number, step in enumerate(steps)]
    tests = {"agent": {"environment": catalog.ENVIRONMENT}, "scenarios": scenarios}
    policy.with_name("policy.test.yaml").write_text(json.dumps(tests, indent=1))
    with gate.serve(settings, gate.init(settings, policy.read_text())) as served:
        yield Place(served, served.admin, size, {"policy": policy})


@contextmanager
def with_calls(settings: Settings, size: int) -> Iterator[Place]:
    folder, policy = fill(settings, size).folder, settings.folder() / "policy.yaml"
    policy.write_text(budget.policy(0.1).replace("\ntools:\n", f"\n{EXEC}", 1))
    with gate.serve(settings, folder) as served:
        served.apply(policy.read_text())
        served.settle()
        values = {
            "dir": folder,
            "key": folder / "checkpoint.pub",
            "policy": policy,
            "seq": size // 2,
            "later": size // 2 + 100,
            "query": json.dumps(SEARCH["args"]),
            "payment": json.dumps({"to": workload.VENDORS[0], "amount": 200}),
        }
        yield Place(served, served.agent(), size, values)


@contextmanager
def with_shadow_calls(settings: Settings, size: int) -> Iterator[Place]:
    with gate.serve(settings, gate.init(settings, f"{workload.POLICY}\nmode: shadow\n")) as served:
        served.stream(agent := served.agent(), workload.payments(), count=size)
        served.settle()
        yield Place(served, agent, size)
