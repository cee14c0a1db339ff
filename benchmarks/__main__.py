"""`python -m benchmarks [NAME ...]` prints a Markdown table from the `rows()` of each bench_NAME.py."""

import importlib
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Row, Timing

HEADER = "feature", "size", "time", "first time", "peak MB", "peer", "its time", "its first", "ratio", "note"


def seconds(value: float | None) -> str:
    if value is None:
        return ""
    if value < 0.9995:
        return f"{value * 1e3:.3g} ms"
    return f"{value:.3g} s" if value < 99.5 else f"{value:,.0f} s"


def cells(row: Row) -> list[str]:
    def times(timing: Timing | None) -> list[str]:
        return [seconds(timing.seconds), seconds(timing.first_seconds)] if timing else ["", ""]

    peak = f"{row.ours.peak_mb:.0f}" if row.ours.peak_mb else ""
    ratio = f"{row.peer.seconds / row.ours.seconds:.1f}" if row.peer else ""
    return [
        row.feature,
        row.size,
        *times(row.ours),
        peak,
        row.peer_name or "",
        *times(row.peer),
        ratio,
        row.note,
    ]


def main(names: list[str]) -> None:
    if names[:1] == ["--rows"]:
        for row in importlib.import_module(f"benchmarks.bench_{names[1]}").rows():
            print("|", " | ".join(cells(row)), "|", flush=True)
        return
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|", flush=True)
    found = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    for name in names or found:
        # A process each, so that one feature's threads and warm caches do not reach the next.
        subprocess.run([sys.executable, "-m", "benchmarks", "--rows", name], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
