"""Three linear predictions of each tag, and how unusual the size of their errors is."""

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.learned import kernels
from offnominal.detectors.protocol import Detector, Evidence, Fitted, Settings, State
from offnominal.detectors.training import Training
from offnominal.errors import InputError

RIDGE, FINEST, BAND = 0.01, 0.01, 4.0


class LearnedSettings(Settings):
    tags: tuple[str, ...] = ("*",)


class Learned(Detector):
    settings_type = LearnedSettings

    columns: Array  # of a block: the subjects, then the context tags
    centre: Array
    unit: Array
    weights: Array
    usual: Array
    spread: Array
    scales: Array
    crowd: float  # the sum over all tags that counts as much as 1 in a single tag

    @classmethod
    def fit(cls, settings: LearnedSettings, training: Training) -> Fitted:
        schema = training.schema
        watched = [column for column in schema.select(settings.tags) if not schema.tags[column].context]
        if not watched:
            raise InputError("The learned detector has only context tags. Give it a tag to watch.")
        columns = np.array(watched + [column for column, tag in enumerate(schema.tags) if tag.context])
        values = np.ma.masked_invalid(training.rows.values[:, columns])
        centre, deviation = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        unit = np.where(deviation > 0, deviation, np.where(centre != 0, np.abs(centre), 1) / 100)
        z = ((values - centre) / unit).filled(np.nan).astype(np.float32, order="C")
        grams = np.array([sum(_gram(z[a:b]) for a, b in training.only(fold).spans) for fold in training.folds])
        errors = np.full((len(z), 3 * len(columns)), np.nan, np.float32)
        for fold, gram in zip(training.folds, grams):
            weights = _regress(grams.sum(axis=0) - gram)
            for first, stop in training.only(fold).spans:
                kernels.residuals(z[first:stop], weights, _before(len(columns)), errors[first:stop])
        known = np.ma.masked_invalid(errors)
        usual = np.abs(known).mean(axis=0).filled(0).astype(float)
        spread = np.maximum(np.sqrt((known**2).mean(axis=0).filled(0)), FINEST).astype(float)
        levels = np.zeros((len(z), 2, len(usual)))
        for first, stop in training.spans:
            kernels.smooth(errors[first:stop], usual, spread, np.zeros(levels.shape[1:]), levels[first:stop])
        scales = np.maximum(np.sqrt((levels**2).mean(axis=0)), FINEST)
        squares = ((levels / scales) ** 2).reshape(len(z), 6, -1)[:, :, : len(watched)]
        energy, peak = squares.mean(axis=1).sum(axis=1), squares.max(axis=(1, 2))
        crowd = max(np.quantile(energy, 0.95), 1) / max(np.quantile(peak, 0.99), 9)
        detector = cls(
            subjects=tuple(schema.names[column] for column in watched),
            columns=columns,
            centre=centre,
            unit=unit,
            weights=_regress(grams.sum(axis=0)),
            usual=usual,
            spread=spread,
            scales=scales,
            crowd=crowd,
        )
        return Fitted(detector, np.maximum(energy / crowd, peak))

    def start(self) -> State:
        return {"recent": _before(len(self.columns)), "level": np.zeros(self.scales.shape)}

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        rows, tags, watched = len(block.time), len(self.columns), len(self.subjects)
        values = block.values[:, self.columns]
        z = np.clip((values - self.centre) / self.unit, -1e4, 1e4).astype(np.float32, order="C")
        errors, levels = np.empty((rows, 3 * tags), np.float32), np.empty((rows, *self.scales.shape))
        kernels.residuals(z, self.weights, state["recent"], errors)
        kernels.smooth(errors, self.usual, self.spread, state["level"], levels)
        squares = ((levels / self.scales) ** 2).reshape(rows, 6, tags)[:, :, :watched]
        energy, peaks = squares.mean(axis=1), squares.max(axis=1)
        raw = np.maximum(energy.sum(axis=1) / self.crowd, peaks.max(axis=1))
        evidence.parts[:] = energy * (raw / np.maximum(energy.sum(axis=1), 1e-300))[:, None]
        evidence.raw[:] = np.where(np.isnan(values[:, :watched]).all(axis=1), np.nan, raw)
        expected = (values - errors[:, 2 * tags :] * self.unit)[:, :watched]
        reach = (BAND * self.spread[2 * tags :] * self.unit)[:watched]
        evidence.bands[:] = np.stack([values[:, :watched], expected, expected - reach, expected + reach], axis=-1)


def _before(tags: int) -> Array:
    return np.r_[np.full(3 * tags, np.nan), 1].astype(np.float32)


def _gram(z: Array) -> Array:
    padded = np.nan_to_num(np.concatenate([z[:1], z[:1], z]))
    inputs = np.hstack([padded[2:], padded[1:-1], padded[:-2], np.ones((len(z), 1), np.float32)])
    return (inputs.T @ inputs).astype(float)


def _regress(gram: Array) -> Array:
    """Rows of weights that give each tag's error: from its own past, all tags' past, and the other tags now."""
    one = len(gram) - 1
    tags = one // 3
    moments = gram / gram[one, one] + np.diag(np.r_[np.full(one, RIDGE), 0])
    weights = np.zeros((3, tags, one + 1))
    own = np.c_[np.arange(one).reshape(3, tags).T, np.full(tags, one)]
    precision = np.linalg.inv(moments[own[:, :, None], own[:, None, :]])
    weights[0, own[:, :1], own] = precision[:, 0] / precision[:, 0, :1]
    weights[1] = np.c_[np.eye(tags), -np.linalg.solve(moments[tags:, tags:], moments[tags:, :tags]).T]
    now = np.r_[:tags, one]
    precision = np.linalg.inv(moments[np.ix_(now, now)])
    weights[2][:, now] = (precision / np.diag(precision)[:, None])[:tags]
    return weights.reshape(one, -1).astype(np.float32)
