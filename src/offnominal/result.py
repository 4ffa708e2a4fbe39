"""What `detect` and a monitor return."""

from pathlib import Path

from offnominal.files import write_atomically
from offnominal.pipeline.findings import Findings
lazy from offnominal.report.detection import notebook, render
lazy from offnominal.report.exports import write_exports


class Result(Findings):
    """`scores`, `events`, `alarms` (the events less the data events), `notices` and `verdict`."""

    def report(self, path: str | Path, *, plotly: str | None = None) -> Path:
        """Write the report, one HTML file that opens offline, or that loads plotly.js from this relative URL."""
        write_atomically(path, render(self, plotly).encode())
        return Path(path)

    def write(self, folder: str | Path, *, plotly: str | None = None) -> Path:
        """Write report.html, events.json, events.csv and scores.parquet into a folder. Returns the report's path."""
        write_exports(self, Path(folder))
        return self.report(Path(folder) / "report.html", plotly=plotly)

    def _repr_html_(self) -> str:
        return notebook(self)
