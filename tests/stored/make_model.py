"""Makes `model-VERSION/`: a model with a detector of every kind, which every later release must open.

    python -m tests.stored.make_model

Run it only while the format's version is unreleased. A new version gets a new folder, and the old ones stay.
"""

import shutil
import tomllib
from pathlib import Path

import polars as pl

import offnominal
from offnominal.config import Choices, Config
from offnominal.conformance import normal_plant
from offnominal.files import FORMAT_VERSION
from tests.samples import changed

STORED = Path(__file__).with_name(f"model-{FORMAT_VERSION}")
ROWS_SEEN = 110  # by the stored monitor, which is then within the fault
CONFIG = """
[detectors]
learned = { kind = "learned" }
arma = { kind = "arma", tags = "flow" }
mlp = { kind = "mlp", tags = "amps", hidden = [4] }
markov = { kind = "markov", tags = "mode" }
log = { kind = "log" }
invariant = { kind = "invariant", rules = ["flow - 120 == k * (amps - 30)"], parameters = { k = 3 } }
neural = { kind = "neural", tags = ["amps", "flow", "level"], hidden = [4], window = 3, epochs = 2 }
surrogate = { kind = "surrogate", uncertain = { gain = [10, 30] }, outputs = { flow = "gain * pressure" } }

[detectors.kalman]
kind = "kalman"
parameters = { keep = 0.9 }
updates = { load = "keep * load" }
measurements = { flow = "120 + 10 * load", pressure = "6 + 0.5 * load" }

[fusion]
tree = "max(learned, kalman, mean(arma, mlp, neural), negotiate(invariant, surrogate), markov, log)"
"""


def recording(rows, seed):
    mode = pl.when(pl.int_range(pl.len()) % 50 < 30).then(pl.lit("fill")).otherwise(pl.lit("drain"))
    data = normal_plant(rows, seed).with_columns(mode=mode)
    return data, data[::5].select("time", message=pl.format("INFO step {} takes {} A", "mode", pl.col("amps").round(1)))


if __name__ == "__main__":
    shutil.rmtree(STORED, ignore_errors=True)
    (train, train_log), (test, test_log) = recording(1000, 0), recording(200, 1)
    test = changed(test, "flow", 100, 130, pl.col("flow") + 40)
    model = offnominal.fit(train, Config(Choices.model_validate(tomllib.loads(CONFIG))), logs=train_log)
    model.save(STORED / "plant.model")
    test.write_parquet(STORED / "test.parquet")
    test_log.write_parquet(STORED / "log.parquet")
    result = model.detect(test, test_log)
    result.detector_scores().with_columns(result.scores["score", "alarm"]).write_parquet(STORED / "scores.parquet")
    monitor = model.monitor()
    monitor.update(test[:ROWS_SEEN], test_log.filter(pl.col("time") < test["time"][ROWS_SEEN]))
    (STORED / "monitor.state").write_bytes(monitor.dump())
