"""offnominal as a scikit-learn outlier detector, for pipelines."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from offnominal.arrays import Array
from offnominal.model import fit
from offnominal.result import Result
from offnominal.words import parse_duration


class Offnominal(OutlierMixin, BaseEstimator):
    """The rows of X are readings in time order, one `step` apart, so never shuffle them. NaN is a bad reading.

    Signs follow scikit-learn: lower is worse, and -1 is an alarm. The fitted model is `model_`.
    """

    def __init__(self, config: str | Path | None = None, false_alarms: str | None = None, step: str = "1s") -> None:
        self.config, self.false_alarms, self.step = config, false_alarms, step

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from normal rows."""
        self.model_ = fit(self._frame(X, reset=True), self.config, self.false_alarms)
        self.offset_ = -1.0
        return self

    def score_samples(self, X: Any) -> Array:
        """The score, negated. A row that cannot be judged is NaN."""
        return -self._detect(X).scores["score"].to_numpy()

    def decision_function(self, X: Any) -> Array:
        """Negative beyond the alarm limit."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """-1 for a row in alarm, and 1 for any other."""
        return np.where(self._detect(X).scores["alarm"], -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _detect(self, X: Any) -> Result:
        check_is_fitted(self)
        return self.model_.detect(self._frame(X, reset=False))

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(values.shape[1])])
        time = pl.Series("time", np.arange(len(values)) * parse_duration(self.step)).cast(pl.Datetime("us"))
        return pl.DataFrame([time, *map(pl.Series, names, values.T)])
