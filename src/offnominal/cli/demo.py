import importlib
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from offnominal.cli.findings import finding_lines
from offnominal.cli.options import AsJson
from offnominal.cli.output import tell
from offnominal.errors import InputError
lazy from offnominal.live.demo import run
lazy from offnominal.model import fit


class Plant(StrEnum):
    boiler = "boiler"
    grid = "grid"
    pumps = "pumps"
    satellite = "satellite"


def demo(
    plant: Annotated[Plant, Argument(help="The plant to simulate.")] = Plant.boiler,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="The folder to write into. The default is PLANT-demo."),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Changes the noise, and the faults' times and sizes.")] = 0,
    live: Annotated[bool, Option("--live", help="Run the boiler behind a local OPC UA server, and watch it.")] = False,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="With --live, the dashboard's port.")] = 8750,
    as_json: AsJson = False,
) -> None:
    """Simulate a plant with faults, then fit, detect and report."""
    folder = output or Path(f"{plant}-demo")
    if live:
        if plant != Plant.boiler:
            raise InputError("Only the boiler runs live. Leave out the plant's name, or --live.")
        run(folder, seed, port)
        return

    scenario = importlib.import_module(f"offnominal.plants.{plant}").scenario(seed)
    scenario.write(folder)
    if plant == Plant.boiler:
        importlib.import_module("offnominal.plants.boiler.rehearsal").rehearse()
    train, test, config, saved = (
        folder / name for name in ("train.parquet", "test.parquet", "plant.toml", "plant.model")
    )
    train_log, test_log = ([folder / name] if scenario.logs else [] for name in ("train.log", "test.log"))
    model = fit(train, config, logs=train_log)
    model.save(saved)
    result = model.detect(test, test_log)
    report = result.write(folder)

    lines = [f"Simulated the {plant}, and learned from its healthy running.", *finding_lines(result), ""]
    lines += ["The faults that were put in:", *scenario.outcome(result)]
    lines += scenario.epilogue(folder, model, result) if scenario.epilogue else []
    commands: list[list[object]] = [
        ["fit", train, "--config", config, *(["--log", *train_log] if train_log else []), "-o", saved],
        ["detect", saved, test, *(["--log", *test_log] if test_log else []), "-o", folder],
    ]
    lines += ["", "To repeat this by hand:", *(f"  offnominal {shlex.join(map(str, words))}" for words in commands)]
    tell([*lines, f"Report: {report}"], result.as_json(), as_json)
