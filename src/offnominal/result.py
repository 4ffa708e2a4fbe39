"""What `detect` and a monitor return."""

from pathlib import Path

from offnominal.files import write_atomically
from offnominal.pipeline.findings import Findings


class Result(Findings):
    """`scores`, `events`, `alarms` (the events less the data events), `notices` and `verdict`."""

    def report(self, path: str | Path, *, plotly: str | None = None) -> Path:
        """Write the report, one HTML file that opens offline, or that loads plotly.js from this relative URL."""
        from offnominal.report.detection import render

        write_atomically(path, render(self, plotly).encode())
        return Path(path)

    def write(self, folder: str | Path, *, plotly: str | None = None) -> Path:
        """Write report.html, events.json, events.csv and scores.parquet into a folder. Returns the report's path."""
        from offnominal.report.exports import write_exports

        write_exports(self, Path(folder))
        return self.report(Path(folder) / "report.html", plotly=plotly)

    def _repr_html_(self) -> str:
        from offnominal.report.detection import notebook

        return notebook(self)
