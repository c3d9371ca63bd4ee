"""Whether a call pays for the tools and rules that do not concern it."""

import json
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.harness import PATIENCE_SECONDS, Failure, Settings, alternate
from bench.report import Row, figure, ratio
from bench.workload import catalog


def measure(settings: Settings) -> Iterator[Row]:
    """A large policy against a small one, through `decide`"""
    cases = [Case.write(settings, size) for size in (catalog.FEW, settings.tools)]
    small, large = alternate(settings, *(case.time for case in cases))
    for size, runs in ((catalog.FEW, small), (settings.tools, large)):
        yield figure(f"`decide`, {size:,} tools and {size:,} rules", (each.call_us for each in runs), "µs/call", 2)
        yield figure("… to start and load the policy", (each.load_ms for each in runs), "ms", 1)
    times = ([each.call_us for each in runs] for runs in (large, small))
    yield ratio("Time for a call, large policy / small", *times, at_most=1.5)


@dataclass(frozen=True)
class Timing:
    load_ms: float
    call_us: float

    def __str__(self) -> str:
        return f"{self.call_us:.2f} µs"


@dataclass(frozen=True)
class Case:
    settings: Settings
    folder: Path
    verdicts: list[str]

    @classmethod
    def write(cls, settings: Settings, size: int) -> "Case":
        folder, calls = settings.folder(), catalog.calls(size, settings.decide_calls)
        catalog.write(folder, size)
        (folder / "none.jsonl").touch()
        with (folder / "calls.jsonl").open("w") as file:
            file.writelines(json.dumps({**call.body(), "environment": catalog.ENVIRONMENT}) + "\n" for call in calls)
        return cls(settings, folder, [call.verdict for call in calls])

    def time(self) -> Timing:
        loading, whole = self.decide("none.jsonl"), self.decide("calls.jsonl")
        with (self.folder / "decisions.jsonl").open() as decisions:
            if [json.loads(line)["verdict"] for line in decisions] != self.verdicts:
                raise Failure("`decide` gave a wrong verdict, or too few")
        return Timing(loading * 1e3, (whole - loading) / len(self.verdicts) * 1e6)

    def decide(self, calls: str) -> float:
        argv = (self.settings.tollbook, "decide", "--policy", self.folder / "policy.yaml", self.folder / calls)
        with (self.folder / "decisions.jsonl").open("w") as decisions:
            start = time.perf_counter()
            # Reading a pipe ends with the process. A bare wait with a time-out polls, in steps of up to 50 ms.
            done = subprocess.run(argv, stdout=decisions, stderr=subprocess.PIPE, text=True, timeout=PATIENCE_SECONDS)
            seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise Failure(f"`decide` exited with {done.returncode}: {done.stderr.strip()}")
        return seconds
