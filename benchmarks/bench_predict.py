"""`gateclock predict` as a whole command: usual and tenfold sizes, with peak memory."""

from collections.abc import Iterator

from benchmarks.measure import Row, command

DENSE = "task=dense", "n=472", "k=36"
SIZES = {
    "K = 1, 250,000 steps": (),
    "K = 1, 2.5 million steps": ("steps=2500000",),
    "K = 1, 25 million steps": ("steps=25000000",),
    "K = 1, no takeover, 2.5 million steps": ("steps=2500000", "lambda_z=0"),
    "n = 472, K = 36, 250,000 steps": DENSE,
    "n = 472, K = 36, 2.5 million steps": (*DENSE, "steps=2500000"),
    "n = 472, K = 36, out of span": (*DENSE, "task=sign"),
    "n = 10,000, K = 360, 250,000 steps": ("task=dense", "n=10000", "k=360"),
    "n = 10,000, K = 360, 2.5 million steps": ("task=dense", "n=10000", "k=360", "steps=2500000"),
}


def rows() -> Iterator[Row]:
    predict = "-m", "gateclock", "predict", "p1"
    command(*predict)  # fills numba's cache
    for size, settings in SIZES.items():
        yield Row("predict command", size, command(*predict, *(f"--set={key}" for key in settings)))
    for size in list(SIZES)[:2]:
        timing = command(*predict, "--out=plots", *(f"--set={key}" for key in SIZES[size]))
        yield Row("predict command, with the plot", size, timing)
