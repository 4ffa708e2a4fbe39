"""A sound detector with one switch for each way of breaking the protocol."""

from itertools import count

import numpy as np

from offnominal.detectors.protocol import Detector, Fitted, Settings, held_out

_FITS = count()
_OUTSIDE = {}


class Flaw(Settings):
    flaw: str = ""


class Breakable(Detector):
    settings_type = Flaw

    flaw: str
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, settings, training):
        flaw, values = settings.flaw, training.rows.values
        spread = values.std(axis=0)
        if flaw == "absolute floor":
            spread = np.maximum(spread, 1.0)
        if flaw == "favours one column":
            spread[1] /= 2
        if flaw == "unseeded":
            spread[0] *= 1 + next(_FITS) % 2
        detector = cls(subjects=training.schema.names, flaw=flaw, mean=values.mean(axis=0), spread=spread)
        if flaw == "unsaved field":
            detector.__dict__["gain"] = 2.0
        return Fitted(detector, held_out(training, lambda _: detector))

    def start(self):
        level = np.zeros(len(self.subjects))
        if self.flaw == "remembers across gaps":
            level = _OUTSIDE.setdefault("level", level)
        if self.flaw == "state outside the dict":
            self.__dict__["level"] = level
        return {"level": level, "started": np.zeros(1)}

    def step(self, state, block, evidence):
        values = np.nan_to_num(block.values) if self.flaw == "missing is zero" else block.values
        z = (values - self.mean) / self.spread * self.__dict__.get("gain", 1.0)
        if self.flaw == "looks ahead":
            z = z - 0.1 * z.mean(axis=0)
        level = state["level"]
        if self.flaw == "state outside the dict":
            level = self.__dict__.setdefault("level", np.zeros_like(level))
        if self.flaw == "forgets between blocks":
            level[:] = 0
        for row, now in enumerate(z):
            level[:] = np.where(np.isnan(now), level, (level + now) / 2)
            evidence.parts[row] = np.where(np.isnan(now), 0, level**2)
        evidence.bands[:] = np.stack(np.broadcast_arrays(values, self.mean, self.mean - 1, self.mean + 1), axis=-1)
        evidence.raw[:] = evidence.parts.sum(axis=1) * {"blind": 0, "loose parts": 2}.get(self.flaw, 1)
