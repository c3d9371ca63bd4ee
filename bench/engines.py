"""Engines that are timed in process, by one loop: bench/peers for Cedar and Dogwood, and `tollbook-judge`."""

import json
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import loads, workload
from bench.harness import Failure, Settings, run
from bench.workload import Call, catalog


@dataclass(frozen=True)
class Run(loads.Run):
    p50_ms: float


def timed(argv: Sequence[object], setup: object, calls: Sequence[Call], seconds: int | None) -> Run:
    """Goes round the calls for so long, or else once, and checks each verdict."""
    if not Path(str(argv[0])).exists():
        raise Failure(f"there is no {argv[0]}; `make bench` builds it")
    texts = [(json.dumps(call.body(), separators=(",", ":")), call.verdict) for call in calls]
    return Run(**json.loads(run(*argv, stdin=json.dumps({"setup": setup, "calls": texts, "seconds": seconds}))))


def version(crate: str) -> str:
    lock = tomllib.loads((Path(__file__).with_name("peers") / "Cargo.lock").read_text())
    return next(str(package["version"]) for package in lock["package"] if package["name"] == crate)


def tollbook(settings: Settings, calls: Sequence[Call]) -> Run:
    setup = {"policy": str(catalog.write(settings.folder(), settings.tools)), "environment": catalog.ENVIRONMENT}
    return timed([settings.binaries / "tollbook-judge"], setup, calls, settings.seconds)


def cedar(settings: Settings, calls: Sequence[Call], *, sliced: bool) -> Run:
    setup = {"policies": catalog.cedar(settings.tools), "sliced": sliced}
    return timed([settings.peers, "cedar"], setup, calls, settings.seconds)


DOGWOOD = f"Dogwood {version('dogwood-local-engine')}"
# Dogwood sums only integers, so its amounts are in cents.
ACTIONS = """
namespace Bench {
  entity Agent;
  entity Gate;
  action "pay_invoice" appliesTo {
    principal: [Agent], resource: [Gate], context: { input: { to: String, amount: Long, memo: String } }
  };
}
"""
# The default would keep a history for each principal. A shared budget needs one for all, which is also quicker.
EVENTS = "decision event <A>::request { ...inputs(A) }"
PAYMENTS = f"""
permit (principal, action == Bench::Action::"pay_invoice", resource)
when {{
  {json.dumps(workload.VENDORS)}.contains(context.input.to) && context.input.amount > 0 && context.input.amount <= 5000
}};
"""
BUDGET = """
forbid (principal, action == Bench::Action::"pay_invoice", resource)
when temporal {{
  exists (total: Long). (
    (sum a for (a: Long), (t: Timepoint). where (
      formerly within {seconds}s (Bench::Action::"pay_invoice"::request{{ input.amount: a }} && tp(t))
    )) == total && total > {cents}
  )
}};
"""
# As in its README. Taking no snapshots is no quicker, since they prune its log.
SNAPSHOT_INTERVAL = 1_000


def dogwood(settings: Settings, *, budget: tuple[int, int] | None = None) -> Run:
    """The payments, on a new store. A budget is an amount and the seconds of its window."""
    return on_new_store(settings, budget, workload.payments(), settings.seconds)


def check_dogwood(settings: Settings) -> None:
    """The timed payments are all allowed, so this shows that the same rules can deny."""
    allowed = workload.payments()[:4]
    changes: list[dict[str, object]] = [{"to": "stranger"}, {"amount": 1_001}, {"amount": 0}]
    denied = [Call(allowed[0].tool, {**allowed[0].args, **change}, "deny") for change in changes]
    on_new_store(settings, None, allowed + denied, None)
    one_more = Call(allowed[0].tool, allowed[0].args, "deny")
    on_new_store(settings, (round(len(allowed) * workload.AMOUNT), 3_600), [*allowed, one_more], None)


def on_new_store(settings: Settings, budget: tuple[int, int] | None, calls: Sequence[Call], seconds: int | None) -> Run:
    setup = {
        "store": str(settings.folder() / "store.redb"),
        "policy": PAYMENTS + (BUDGET.format(cents=budget[0] * 100, seconds=budget[1]) if budget else ""),
        "actions": ACTIONS,
        "events": EVENTS,
        "snapshot_interval": SNAPSHOT_INTERVAL,
    }
    return timed([settings.peers, "dogwood"], setup, list(map(in_cents, calls)), seconds)


def in_cents(call: Call) -> Call:
    return Call(call.tool, {**call.args, "amount": round(float(str(call.args["amount"])) * 100)}, call.verdict)
