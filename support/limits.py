"""Limits of size. Each is above real use, and is tested before the memory is spent."""

from gateclock.support.errors import InputError

MAX_ROWS = 1_000_000
MAX_RULES = 4096
MAX_ENTRIES = 50_000_000
MAX_CERTIFIED_RULES = 1024
MAX_CERTIFIED_ENTRIES = 25_000_000  # a certificate holds them all, and must stay below MAX_FILE_BYTES
MAX_STEPS = 100_000_000
MAX_POWER = 512
MAX_CELLS = 4_194_304
MAX_REGISTRY_CELLS = 1024
MAX_FILE_BYTES = 2**30
MAX_RUN_FILE_BYTES = 2**16
MAX_LOG_ROWS = 20_000_000
MAX_LOG_COLUMNS = 100_000
MAX_PAIR_ENTRIES = 250_000_000
MAX_SAVED_PAIR_ENTRIES = 4_000_000
MAX_PAIR_WORK = 5_000_000  # counted in operations on small tensors
MAX_JSON_LOG_BYTES = 2**28


def within(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{what} is {size:,}, above the limit of {limit:,}")
