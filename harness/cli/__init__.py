"""The command line: a thin shell over the Python verbs. Each verb loads only when its command runs."""

import sys

lazy from gateclock.cli.dispatch import run
lazy from gateclock.cli.process import prepare


def main() -> None:
    try:
        # The imports happen here, so that Ctrl-C is as quiet during start-up as later.
        prepare()
        sys.exit(run())
    except KeyboardInterrupt:
        sys.exit(130)
