"""`gateclock.gated.reproduction`, as the manual names it, is found in `studies/gated`."""

from gateclock.studies import gated

__path__ = gated.__path__
