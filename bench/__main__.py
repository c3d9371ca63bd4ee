"""Measures Tollbook, and prints a Markdown table. Exits with 1 if any answer was wrong or missing."""

import argparse
import dataclasses
import os
import platform
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import plot, report
from bench.harness import Failure, Settings, progress, run
from bench.sections import SECTIONS


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse() -> tuple[list[str], Settings]:
    listed = "\n".join(f"  {name:11}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description=__doc__,
        epilog=f"sections:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="what to measure (default: all)")
    for field in dataclasses.fields(Settings):
        parser.add_argument(
            f"--{field.name.replace('_', '-')}",
            type=positive if field.type is int else Path,
            metavar="N" if field.type is int else "PATH",
            default=field.default,
            help=f"{field.metadata['help']} (default: %(default)s)",
        )
    flags = vars(parser.parse_intermixed_args())
    names = [name.lower() for name in flags.pop("sections")] or list(SECTIONS)
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"there is no section `{unknown[0]}`; choose from {', '.join(SECTIONS)}")
    settings = Settings(**flags)
    if settings.plot and not {"http", "stream"} & set(names):
        parser.error("--plot draws the sections `http` and `stream`; choose one of them too")
    if settings.plot and not settings.plot.parent.is_dir():
        parser.error(f"there is no folder {settings.plot.parent} for the plot")
    if not settings.tollbook.exists():
        parser.error(f"there is no {settings.tollbook}; `make build` makes it")
    return names, settings


def machine(folder: Path) -> str:
    if platform.system() != "Linux":
        return f"{os.cpu_count()} cores, {platform.platform()}"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    filesystem = run("df", "--output=fstype", folder).split()[-1]
    if filesystem in ("tmpfs", "ramfs"):
        progress(f"warning: {folder} is in memory, where a sync costs nothing; choose another with --dir")
    return f"{len(os.sched_getaffinity(0))} cores of {model or platform.machine()}, ledgers on {filesystem}"


def main() -> int:
    names, settings = parse()
    # Unwinding stops the servers and removes their folders.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    settings.dir.mkdir(parents=True, exist_ok=True)
    host = machine(settings.dir)
    print(f"{host}. Medians of {settings.rounds} alternating runs; a load lasts {settings.seconds} s.")
    rows: list[report.Row] = []
    failed = False
    for name in names:
        progress(f"{name}: {SECTIONS[name].__doc__}")
        with tempfile.TemporaryDirectory(prefix=f"bench-{name}-", dir=settings.dir) as folder:
            try:
                for row in SECTIONS[name](dataclasses.replace(settings, dir=Path(folder))):
                    rows.append(row)
            except (Failure, OSError, subprocess.SubprocessError) as failure:
                progress(f"error: {name}: {failure}")
                rows.append(report.Row(f"Section `{name}`", "**FAILED**"))
                failed = True
    print(f"\n{report.table(rows)}")
    if settings.plot and (drawn := plot.svg(rows, f"Calls a second, median of {settings.rounds} runs. {host}.")):
        settings.plot.write_text(drawn)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
