"""`classify` beside a reader and the endpoint in vectorised NumPy, as a skilled user would write them."""

import inspect
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import gateclock
from benchmarks.measure import Row, command, timed

COLUMNS = ["step", "train_loss", "val_loss"]
NOTE = "the peer is told the columns, checks no cell, and gives no plain reading"


def by_hand(step: Any, train: Any, heldout: Any) -> tuple[str, int]:
    """The category and T90 of clean, sorted curves that memorise and generalise."""

    def first_stable(holds: Any, start: int) -> int:
        edges = np.flatnonzero(np.diff(holds[start:], prepend=False, append=False)) + start
        begins, ends = edges[::2], edges[1::2]
        stops = np.where(ends < len(step), step[np.minimum(ends, len(step) - 1)], step[-1] + 1)
        return int(begins[stops - step[begins] >= 500][0])

    memorized = train <= 0.01 * train[0]
    row = first_stable(memorized, 0)
    progress = 1 - heldout / heldout[row]
    rows = [first_stable(progress >= level, row) for level in (0.1, 0.5, 0.9)]
    t_mem, t10, _, t90 = step[[row, *rows]]
    failures = {
        "nonfinite": not (np.isfinite(train).all() and np.isfinite(heldout).all()),
        "train-relapse": not memorized[row:].all(),
        "insufficient-tail": step[-1] - t90 < max(500, t90 / 4),
        "test-relapse": progress[rows[2] :].min() < 0.9,
        "not-delayed": t90 - t_mem < max(1000, t_mem),
        "not-sudden": t90 - t10 > (t90 - t_mem) / 4,
    }
    return next((name for name, failed in failures.items() if failed), "genuine"), int(t90)


def with_polars(path: Path) -> tuple[str, int]:
    frame = (pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_ndjson(path)).select(COLUMNS).collect()
    return by_hand(*(column.to_numpy() for column in frame))


def with_pandas(path: Path) -> tuple[str, int]:
    frame = pd.read_csv(path, usecols=COLUMNS) if path.suffix == ".csv" else pd.read_json(path, lines=True)
    return by_hand(*(frame[name].to_numpy() for name in COLUMNS))


def made_log(count: int) -> pl.DataFrame:
    step = np.arange(count) * 25
    noise = np.random.default_rng(0).uniform(0.98, 1.02, (4, count))
    train = (4.8 * np.exp(-step / 40) + 1e-4) * noise[0]
    heldout = (2.4 - 2.39 * np.tanh((step / step[-1] - 0.6) * 60)) * noise[1]
    others = {"train_acc": np.exp(-train * noise[2]), "val_acc": np.exp(-heldout * noise[3])}
    return pl.DataFrame({"step": step, "train_loss": train, "val_loss": heldout} | others)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for count in 1000, 1_000_000:
            log, size = made_log(count), f"{count:,} rows"
            csv, jsonl = Path(folder, "log.csv"), Path(folder, "log.jsonl")
            log.write_csv(csv)
            log.write_ndjson(jsonl)
            # First, since Linux starts a child's peak memory at its parent's.
            yield _commands(csv, size, cold=count < 10_000)
            repeats = 20 if count < 10_000 else 3
            for path, kind in (csv, "CSV"), (jsonl, "JSON Lines"):
                ours, found = timed(partial(gateclock.classify, path), repeats), gateclock.classify(path)
                assert with_polars(path) == (found.category, found.t90)
                for name, peer, laps in ("polars", with_polars, repeats), ("pandas", with_pandas, 1):
                    theirs = timed(partial(peer, path), laps)
                    yield Row(f"classify, {kind}", size, ours, f"{name} + NumPy", theirs, NOTE)
            arrays = {name: log[name].to_numpy() for name in COLUMNS}
            ours = timed(partial(gateclock.classify, arrays), repeats)
            theirs = timed(partial(by_hand, *arrays.values()), repeats)
            yield Row("classify, in memory", size, ours, "NumPy", theirs, NOTE)
        yield _many_runs(Path(folder, "seeds.csv"))


def _many_runs(path: Path) -> Row:
    def by_seed() -> list[tuple[str, int]]:
        runs = pd.read_csv(path, usecols=["seed", *COLUMNS]).groupby("seed")
        return [by_hand(*(run[name].to_numpy() for name in COLUMNS)) for _, run in runs]

    pl.concat(made_log(1000).with_columns(seed=seed) for seed in range(360)).write_csv(path)
    assert by_seed() == [(run.category, run.t90) for run in gateclock.classify(path).runs]
    ours, theirs = timed(partial(gateclock.classify, path)), timed(by_seed)
    return Row("classify, a seed column", "360 runs of 1,000 rows", ours, "pandas + NumPy", theirs, NOTE)


def _commands(path: Path, size: str, *, cold: bool) -> Row:
    script = "\n".join(
        [
            "from pathlib import Path\nfrom typing import Any\nimport numpy as np, polars as pl",
            f"COLUMNS = {COLUMNS}",
            inspect.getsource(by_hand),
            inspect.getsource(with_polars),
            f"print(with_polars(Path({str(path)!r})))",
        ]
    )
    ours, theirs = command("-m", "gateclock", "classify", path, cold=cold), command("-c", script)
    return Row("`gateclock classify`", size, ours, "a polars + NumPy script", theirs, NOTE)
