from offnominal.cli.options import AsJson, ConfigFile, Files, Group, Logs, OutModel, keep_inputs, with_groups
from offnominal.cli.output import tell
lazy from offnominal import model
lazy from offnominal.pipeline.summary import summary_json, summary_lines


@with_groups
def fit(
    files: Files = None,
    *,
    output: OutModel,
    config: ConfigFile = None,
    logs: Logs = None,
    as_json: AsJson = False,
    learning: Group,
    reading: Group,
) -> None:
    """Learn a model from normal data."""
    keep_inputs([output], files, logs, config)
    fitted = model.fit(files, config, logs=logs, **learning, **reading)
    fitted.save(output)
    tell([*summary_lines(fitted.knowledge), f"Saved {output}"], summary_json(fitted.knowledge), as_json)
