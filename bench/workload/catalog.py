"""A catalog of any size, in which each tool has a schema and a rule of its own, and calls spread over all of it."""

import json
import random
from pathlib import Path

from bench.workload import Call

FEW = 10
ENVIRONMENT = "staging"


def policy(size: int) -> str:
    def tool(number: int) -> dict[str, object]:
        properties = {"query": {"type": "string", "maxLength": cap(number)}, "rows": {"type": "integer"}}
        schema = {"type": "object", "required": ["query", "rows"], "properties": properties}
        return {"category": "search", "action": "read", "args": schema}

    def rule(number: int) -> dict[str, object]:
        when = f"args.rows > {cap(number)}"
        return {"id": f"cap-{number:04}", "tools": [name(number)], "when": when, "verdict": "deny"}

    tools = "".join(f"  {name(number)}: {json.dumps(tool(number))}\n" for number in range(size))
    rules = "".join(f"  - {json.dumps(rule(number))}\n" for number in range(size))
    return f"tools:\n{tools}rules:\n{rules}"


def write(folder: Path, size: int) -> Path:
    file = folder / "policy.yaml"
    file.write_text(policy(size))
    return file


def cedar(size: int) -> str:
    """One policy for each tool. An argument that is missing or of another type fails it; Cedar has no `maxLength`."""
    return "".join(
        f'permit (principal, action == Action::"{name(number)}", resource)\n'
        f'when {{ context.query like "*" && context.rows <= {cap(number)} }};\n'
        for number in range(size)
    )


def calls(size: int, count: int) -> list[Call]:
    """A quarter of them are over their tool's cap."""
    seeded = random.Random(3)

    def call() -> Call:
        number, is_over = seeded.randrange(size), seeded.random() < 0.25
        args = {"query": f"order {seeded.randrange(10**6)}", "rows": cap(number) + is_over}
        return Call(name(number), args, "deny" if is_over else "allow")

    return [call() for _ in range(count)]


def name(number: int) -> str:
    return f"search_{number:04}"


def cap(number: int) -> int:
    return 1_000 + number
