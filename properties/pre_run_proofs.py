"""What must be proved before a model's engines run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

lazy from gateclock.certificates.records import Certificate, Identity


@dataclass(frozen=True)
class PreRunProofs:
    identities: Callable[[], list[Identity]]
    # The derived Hessian, as MathML.
    derivation: Callable[[], str]
    # The verdict that each named run must get. An expected refusal shows that the proof can refuse.
    expected: Mapping[str, str]
    # The certificate of a named run; with the flag, the proof of its clock too.
    certify: Callable[[str, bool], Certificate]
