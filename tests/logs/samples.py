"""One run whose endpoint can be read off by eye, and ways of writing it down."""

import json

import gateclock

NAMES = "step", "train_loss", "val_loss"


def heldout(step):
    """Progress is 0.2 from step 4000, 0.6 from 4200 and 0.96 from 4400."""
    return 2.5 if step < 4000 else 2.0 if step < 4200 else 1.0 if step < 4400 else 0.1


ROWS = [(step, 2.5 if step < 200 else 1.5e-05, heldout(step)) for step in range(0, 8001, 100)]
COLUMNS = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
BRACKETS = {"t_mem": (100, 200), "t10": (3900, 4000), "t50": (4100, 4200), "t90": (4300, 4400)}
CLEAN = "genuine", BRACKETS, 2.5, 81, 8000


def records(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


def outcome(result):
    return result.category, result.brackets, result.y_power, result.rows, result.last_step


def table(rows=ROWS, names=NAMES, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [names, *rows])


def lines(records=RECORDS):
    return "".join(json.dumps(record) + "\n" for record in records)


def classified(folder, content, name="log", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return gateclock.classify(path, **options)
