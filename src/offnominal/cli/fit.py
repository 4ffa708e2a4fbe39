from offnominal.cli.options import AsJson, ConfigFile, Files, Group, Logs, OutModel, keep_inputs, with_groups
from offnominal.cli.output import tell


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
    from offnominal import model
    from offnominal.pipeline.summary import summary_json, summary_lines

    keep_inputs([output], files, logs, config)
    fitted = model.fit(files, config, logs=logs, **learning, **reading)
    fitted.save(output)
    tell([*summary_lines(fitted.knowledge), f"Saved {output}"], summary_json(fitted.knowledge), as_json)
