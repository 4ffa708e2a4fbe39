from pathlib import Path

from offnominal.cli.findings import check_folder, conclude
from offnominal.cli.options import AsJson, ConfigFile, FailOnAlarm, Files, Group, Logs, OutFolder, with_groups
from offnominal.cli.output import tell
from offnominal.errors import InputError
lazy from offnominal.config import Config
lazy from offnominal.model import fit
lazy from offnominal.pipeline.sources import table_of
lazy from offnominal.pipeline.summary import summary_lines


@with_groups
def check(
    files: Files = None,
    *,
    output: OutFolder = Path("out"),
    config: ConfigFile = None,
    logs: Logs = None,
    as_json: AsJson = False,
    fail_on_alarm: FailOnAlarm = False,
    learning: Group,
    reading: Group,
) -> None:
    """Learn from the healthy part of an export (--normal), and judge the rest."""
    check_folder(output, files, logs)
    chosen = Config.read(config).overridden(**learning)
    if not chosen.choices.normal:
        raise InputError("Say when the plant was healthy, such as --normal 2024-01-01..2024-03-31.")
    table = table_of(files, logs, chosen, reading)
    model = fit(table, chosen)
    result = model.detect(table, skip=chosen.choices.normal)
    if result.scores.is_empty():
        raise InputError(f"{table.name}: --normal covers all of the data, so nothing is left to judge. Shorten it.")
    if not as_json:
        tell([*summary_lines(model.knowledge), ""])
    conclude(result, output, as_json, fail_on_alarm)
