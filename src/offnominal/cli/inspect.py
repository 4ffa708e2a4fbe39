from pathlib import Path
from typing import Annotated

from typer import Argument

from offnominal.cli.options import AsJson, ConfigFile, Group, with_groups
from offnominal.cli.output import tell

Inspected = Annotated[list[Path], Argument(metavar="FILE", help="A model, or exports.")]


@with_groups
def inspect(files: Inspected, *, config: ConfigFile = None, as_json: AsJson = False, reading: Group) -> None:
    """Describe a model, or show how a data file is understood."""
    from offnominal.files import holds_sealed

    if len(files) == 1 and holds_sealed("model", files[0]):
        from offnominal.model import load
        from offnominal.pipeline.summary import summary_json, summary_lines

        knowledge = load(files[0], config).knowledge
        tell(summary_lines(knowledge), summary_json(knowledge), as_json)
    else:
        from offnominal.data.overview import overview, overview_lines
        from offnominal.data.reading import read_table
        from offnominal.data.table import ReadOptions

        found = overview(read_table(files, ReadOptions(**reading)))
        tell(overview_lines(found), found, as_json)
