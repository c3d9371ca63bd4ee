"""What every section stands on: its settings, child processes, and runs that take turns."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

T = TypeVar("T")

# No step takes nearly this long, so one that does has hung.
PATIENCE_SECONDS = 1800


class Failure(Exception):
    """An answer was wrong or missing, so the figures would mean nothing."""


def flag(default: int, help: str) -> int:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Settings:
    """Each field is a flag. A section gets an empty `dir` of its own, which is removed after it."""

    binaries: Path = field(default=Path("target/release"), metadata={"help": "the folder with the built programs"})
    peers: Path = field(
        default=Path("target/peers/release/tollbook-peers"), metadata={"help": "the program that bench/peers builds"}
    )
    plot: Path | None = field(default=None, metadata={"help": "draw the rates of `http` and `stream` into this SVG"})
    dir: Path = field(default=Path("target/tmp"), metadata={"help": "where ledgers go; use a real disk"})
    traces: Path | None = field(default=None, metadata={"help": "AgentDojo's traces, for `injection`"})
    catalogs: Path = field(default=Path("bench/catalogs"), metadata={"help": "a catalog for each suite of traces"})
    nats_server: Path = field(default=Path("nats-server"), metadata={"help": "the program, for `cluster`"})
    seconds: int = flag(5, "how long one load lasts")
    rounds: int = flag(5, "how many runs each median is taken from")
    connections: int = flag(64, "HTTP connections")
    ledger_calls: int = flag(1_000_000, "calls in a large ledger or a full window")
    scale_calls: int = flag(10_000_000, "calls in the ledger of `scale`")
    decide_calls: int = flag(200_000, "calls in one run of `decide`")
    tools: int = flag(1_000, "tools and rules in the large policy")

    @property
    def tollbook(self) -> Path:
        return self.binaries / "tollbook"

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.dir))


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def run(*argv: object, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    """Runs a program to its end, and gives what it printed."""
    words = [str(word) for word in argv]
    done = subprocess.run(words, env=env, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if done.returncode != 0:
        raise Failure(f"{words[0]} exited with {done.returncode}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


@contextmanager
def running(*argv: object, stdout: int | IO[str], stderr: IO[str]) -> Iterator["subprocess.Popen[str]"]:
    """Keeps a server running for the block."""
    with subprocess.Popen([str(word) for word in argv], stdout=stdout, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()


def until(what: str, holds: Callable[[], object]) -> None:
    deadline, cause = time.monotonic() + 120, ""
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except Failure as failure:
            cause = f": {failure}"
        time.sleep(0.1)
    raise Failure(f"gave up waiting until {what}{cause}")


def alternate(settings: Settings, *contenders: Callable[[], T]) -> list[list[T]]:
    """Gives each contender's results. Who goes first rotates, so that drift in the machine favours nobody."""
    results: list[list[T]] = [[] for _ in contenders]
    turns = list(zip(contenders, results, strict=True))
    for number in range(1, settings.rounds + 1):
        for contender, own in turns:
            own.append(contender())
        turns.append(turns.pop(0))
        progress(f"  round {number} of {settings.rounds}: {'; '.join(str(own[-1]) for own in results)}")
    return results
