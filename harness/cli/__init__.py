"""The command line: a thin shell over the Python verbs. Each verb loads only when its command runs."""

import sys


def main() -> None:
    try:
        # Imported here, so that Ctrl-C is as quiet during start-up as later.
        from gateclock.cli.process import prepare

        prepare()
        from gateclock.cli.dispatch import run

        sys.exit(run())
    except KeyboardInterrupt:
        sys.exit(130)
