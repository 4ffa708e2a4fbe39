"""A detector in one file: each tag should stay in the range that it kept in training."""

import numpy as np

from offnominal.detectors.protocol import Detector, Fitted, Settings, held_out


class RangeSettings(Settings):
    tags: tuple[str, ...] = ("*",)


class Range(Detector):
    settings_type = RangeSettings

    # These fields, with `subjects`, are what the model file keeps.
    columns: np.ndarray
    middle: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, settings, training):
        columns = training.schema.select(settings.tags)

        def learn(part):
            values = np.concatenate([block.values[:, columns] for block in part.stretches()])
            low, high = np.nanquantile(values, [0.001, 0.999], axis=0)
            middle, reach = (low + high) / 2, (high - low) / 2
            subjects = [training.schema.names[column] for column in columns]
            reach = np.where(reach > 0, reach, 1e-6 * np.abs(middle) + 1e-12)
            return cls(subjects=subjects, columns=np.array(columns), middle=middle, reach=reach)

        # The pipeline sets the limit from evidence on time that the detector did not learn from.
        return Fitted(learn(training), held_out(training, lambda fold: learn(training.without(fold))), floor=1.0)

    def start(self):
        return {}  # a detector with a memory keeps its arrays here

    def step(self, state, block, evidence):
        values = block.values[:, self.columns]
        evidence.parts[:] = np.nan_to_num(((values - self.middle) / self.reach) ** 2)
        evidence.raw[:] = np.where(np.isnan(values).all(axis=1), np.nan, evidence.parts.sum(axis=1))
        band = values, self.middle, self.middle - self.reach, self.middle + self.reach
        evidence.bands[:] = np.stack(np.broadcast_arrays(*band), axis=-1)
