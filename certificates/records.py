"""What a check's report may hold of any model's proofs. A new kind of certificate joins `Certificate`."""

from gateclock.certificates.gated.records import Identity, StepSizeCertificate

__all__ = ["Certificate", "Identity"]

Certificate = StepSizeCertificate
