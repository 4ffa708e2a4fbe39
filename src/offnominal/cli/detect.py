from pathlib import Path

from offnominal.cli.findings import check_folder, conclude
from offnominal.cli.options import (
    AsJson,
    ConfigFile,
    FailOnAlarm,
    Files,
    Group,
    Logs,
    ModelFile,
    OutFolder,
    with_groups,
)
lazy from offnominal.model import load


@with_groups
def detect(
    model: ModelFile,
    files: Files = None,
    *,
    output: OutFolder = Path("out"),
    config: ConfigFile = None,
    logs: Logs = None,
    as_json: AsJson = False,
    fail_on_alarm: FailOnAlarm = False,
    reading: Group,
) -> None:
    """Judge new data with a model, and write the report."""
    check_folder(output, model, files, logs)
    conclude(load(model, config).detect(files, logs, **reading), output, as_json, fail_on_alarm)
