"""`python -m gateclock`."""

from gateclock.cli import main

if __name__ == "__main__":
    main()
