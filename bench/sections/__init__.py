"""The sections, by name. To add one, write a function that yields rows and list it here; its docstring is its help."""

from collections.abc import Callable, Iterator

from bench.harness import Settings
from bench.report import Row
from bench.sections import (
    audit,
    budget,
    cluster,
    commands,
    console,
    disk,
    executors,
    http,
    injection,
    judgement,
    latency,
    python,
    rules,
    scale,
    stream,
)

SECTIONS: dict[str, Callable[[Settings], Iterator[Row]]] = {
    "http": http.measure,
    "cluster": cluster.measure,
    "budget": budget.measure,
    "stream": stream.measure,
    "latency": latency.measure,
    "disk": disk.measure,
    "scale": scale.measure,
    "judgement": judgement.measure,
    "rules": rules.measure,
    "python": python.measure,
    "mcp": executors.proxy,
    "hook": executors.hook,
    "injection": injection.measure,
    "audit": audit.measure,
    "commands": commands.measure,
    "console": console.measure,
}
