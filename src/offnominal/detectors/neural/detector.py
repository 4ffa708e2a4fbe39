"""How far each tag is from its reconstruction, and from what the context alone predicts."""

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.data.block import Block
from offnominal.detectors.accumulation import Accumulator
from offnominal.detectors.neural.autoencoder import Autoencoder
from offnominal.detectors.neural.settings import NeuralSettings
from offnominal.detectors.protocol import Detector, Evidence, Fitted, State, held_out
from offnominal.detectors.training import Training
from offnominal.errors import InputError
lazy from offnominal.detectors.neural.fitting import fit_autoencoder  # only training needs JAX

_BAND = 4.0  # spreads
_NOISE = 9.0  # squared z-scores under this are discounted, so that many quiet tags do not drown one faulty one
_RELEASE = 1.5  # the smoothed score is at most this many times the row's own, so that it falls with the fault


class Neural(Detector):
    settings_type = NeuralSettings

    network: Autoencoder
    accumulator: Accumulator
    level_weight: float
    smoothing: int
    sampled: Array  # the columns whose held readings count as missing

    @classmethod
    def fit(cls, settings: NeuralSettings, training: Training) -> Fitted:
        schema, (training, sampled) = training.schema, training.without_holds()
        watched = [column for column in schema.select(settings.tags) if not schema.tags[column].context]
        if not watched:
            raise InputError("The neural detector has only context tags. Give it a tag to watch.")
        network, remarks = fit_autoencoder(settings, training, watched)
        stretches = [_channels(*network(network.start(), block)) for block in training.stretches()]
        resolution = network.scaling.resolution / network.scaling.unit
        # Neither the rounding of a steady reading nor an instrument's drift averages out.
        drift = settings.drift * network.scaling.gain
        lasting = np.concatenate([np.maximum(resolution, drift), drift])
        spreads = np.maximum(Accumulator.fit(stretches, np.tile(resolution, 2)).spreads, lasting)
        detector = cls(
            subjects=tuple(schema.names[column] for column in network.features.columns[: len(watched)]),
            network=network,
            accumulator=Accumulator(spreads=spreads),
            level_weight=settings.level_weight,
            smoothing=settings.smoothing,
            sampled=sampled,
        )
        return Fitted(detector, held_out(training, lambda _: detector, training.folds[-1:]), remarks)

    def start(self) -> State:
        return self.network.start() | {"means": self.accumulator.start(), "level": np.zeros(1)}

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        tags, block = len(self.subjects), block.without_holds(self.sampled)
        readings, rebuilt = self.network(state, block)
        squares = self.accumulator(state["means"], _channels(readings, rebuilt)) ** 2
        squares = np.maximum(squares[:, :tags], self.level_weight * squares[:, tags:])
        evidence.parts[:] = squares**2 / (squares + _NOISE)
        _smooth(evidence.parts, self.smoothing, state["level"])
        evidence.raw[:] = np.where(np.isnan(readings).all(axis=1), np.nan, evidence.parts.sum(axis=1))
        observed, unit = block.values[:, self.network.features.columns[:tags]], self.network.scaling.unit
        spreads = self.accumulator.spreads[0]
        # The band is that of whichever test the tag fails: a reconstruction follows a tag far outside its range.
        strayed = np.abs(readings) / spreads[tags:] > np.maximum(np.abs(readings - rebuilt) / spreads[:tags], _BAND)
        expected = observed + (np.where(strayed, 0, rebuilt) - readings) * unit
        reach = _BAND * np.where(strayed, spreads[tags:], spreads[:tags]) * unit
        evidence.bands[:] = np.stack([observed, expected, expected - reach, expected + reach], axis=-1)


def _channels(readings: Array, rebuilt: Array) -> Array:
    return np.hstack([readings - rebuilt, readings])


@kernel
def _smooth(parts: Array, window: int, level: Array) -> None:
    for row in range(len(parts)):
        own = np.sqrt(parts[row].sum())
        level[0] = max(level[0] + (own - level[0]) / window, own)
        parts[row] *= min(level[0] / own, _RELEASE) ** 2 if own > 0 else 0.0
