"""What a check's report knows of any model's proofs."""

from pydantic import BaseModel, ConfigDict


class Identity(BaseModel):
    """An identity that sympy reduced to zero, or failed to, for the sizes and powers in `scope`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    statement: str
    scope: str
    proved: bool


class Certificate(BaseModel):
    """The verdict on one run. A model's certificate adds its own fields, which a report keeps unread."""

    model_config = ConfigDict(frozen=True, extra="allow")

    label: str
    verdict: str

    def page_rows(self) -> dict[str, str]:
        """What the report's page shows of it, by heading."""
        return {}
