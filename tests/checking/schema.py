"""The published schema: a report whose certificates are the gated model's. `make schema` prints it."""

import json

from pydantic import create_model

from gateclock.certificates.gated.records import StepSizeCertificate
from gateclock.report.result import Report

published = create_model(
    "Report", __base__=Report, __doc__=Report.__doc__, certificates=list[StepSizeCertificate]
)
SCHEMA = published.model_json_schema(mode="serialization")

if __name__ == "__main__":
    print(json.dumps(SCHEMA, indent=1))
