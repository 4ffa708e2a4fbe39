from pathlib import Path
from typing import Annotated

from typer import Argument

from offnominal.cli.options import AsJson, ConfigFile, Group, with_groups
from offnominal.cli.output import tell
lazy from offnominal.data.overview import overview, overview_lines
lazy from offnominal.data.reading import read_table
lazy from offnominal.data.table import ReadOptions
lazy from offnominal.files import holds_sealed
lazy from offnominal.model import load
lazy from offnominal.pipeline.summary import summary_json, summary_lines

Inspected = Annotated[list[Path], Argument(metavar="FILE", help="A model, or exports.")]


@with_groups
def inspect(files: Inspected, *, config: ConfigFile = None, as_json: AsJson = False, reading: Group) -> None:
    """Describe a model, or show how a data file is understood."""
    if len(files) == 1 and holds_sealed("model", files[0]):
        knowledge = load(files[0], config).knowledge
        tell(summary_lines(knowledge), summary_json(knowledge), as_json)
    else:
        found = overview(read_table(files, ReadOptions(**reading)))
        tell(overview_lines(found), found, as_json)
