"""Training an autoencoder beside PyOD's, and a day of the simulated grid."""

from benchmarks.timing import Race
from offnominal.config import Choices, Config
from offnominal.model import fit
from offnominal.plants.grid import Grid, rules

ROWS, EPOCHS, BATCH = 8192, 10, 32


def races():
    from pyod.models.auto_encoder import AutoEncoder

    grid = Grid()
    day = grid.run(21_600)
    frame = day[:ROWS].drop("^(forecast|out).*$")
    settings = {"model": "ae", "hidden": [64], "latent": 16, "epochs": EPOCHS, "patience": EPOCHS, "batch": BATCH}
    # We hold out the last fifth, so PyOD gets only the rest. Ours also calibrates, and PyOD's also scores its rows.
    values = frame.drop("time").to_numpy()[: ROWS * 4 // 5]
    peer = {"hidden_neuron_list": [64, 16], "hidden_activation_name": "tanh", "batch_norm": False, "dropout_rate": 0}
    yield Race(
        f"Train an 18-64-16-64-18 autoencoder: {len(values):,} rows, {EPOCHS} epochs",
        lambda: fit(frame, Config(Choices(detectors={"ae": {"kind": "neural"} | settings}))),
        "PyOD AutoEncoder",
        lambda: AutoEncoder(epoch_num=EPOCHS, batch_size=BATCH, verbose=0, **peer).fit(values),
    )
    yield Race("Simulate a day of the grid", lambda: grid.run(21_600))
    model = fit(day, Config(Choices(detectors={"rules": {"kind": "invariant"} | rules.all_rules(grid.network)})))
    yield Race("Check a day of the grid against 22 rules", lambda: model.detect(day))
