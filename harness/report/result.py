"""What `check` returns."""

from gateclock.report.page_and_json import notebook_html
from gateclock.report.records import ReportRecord
from gateclock.report.text import report_text
from gateclock.support.terminal import Judged


class Report(ReportRecord, Judged):
    """A check's certificate report."""

    def __str__(self) -> str:
        return report_text(self)

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.reason}>"
