"""What a call costs to keep."""

from collections.abc import Iterator

from bench import gate, workload
from bench.budget import Budget
from bench.harness import Settings
from bench.report import Row, figure


def measure(settings: Settings) -> Iterator[Row]:
    """Bytes on disk for each call"""
    folder, count = gate.init(settings), settings.ledger_calls
    with gate.serve(settings, folder) as served:
        served.stream(Budget.spent(served).grandchild, workload.payments(), count=count)
    size = gate.bytes_on_disk(folder)
    yield figure(f"On disk, over {count:,} payments with ids under a budget", [size / count], "bytes/call")
