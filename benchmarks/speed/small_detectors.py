"""`arma` beside statsmodels, `log` beside drain3, which only mines and matches, and the tree search, with no peer."""

from functools import partial

import numpy as np
import polars as pl
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

import offnominal
from benchmarks.planted import planted
from benchmarks.timing import Race
from offnominal.config import Choices, Config
from offnominal.conformance import normal_plant
from offnominal.detectors.log.templates import Templates, with_shapes
from offnominal.fusion.search import search


def arma_race(rows):
    readings = 50 + lfilter([1, 0.4], [1, -1.2, 0.5], np.random.default_rng(0).normal(size=2 * rows))
    frame = normal_plant(2 * rows, 0).select("time", tag=pl.Series(readings))
    config = Config(Choices.model_validate({"detectors": {"x": {"kind": "arma"}}}))

    def ours():
        return offnominal.fit(frame[:rows], config).detect(frame[rows:])

    def peer():
        return ARIMA(readings[:rows], order=(2, 0, 1)).fit().apply(readings[rows:]).fittedvalues

    assert abs(ours().trend("tag")["expected"].to_numpy() - peer()).max() < 0.01
    return Race(f"ARMA: fit and score, {rows:,} rows each (the peer is told the order)", ours, "statsmodels", peer)


def log_races(lines):
    random = np.random.default_rng(0)
    kinds = ["INFO job {} accepted from node-{}", "INFO copied {} bytes in {} ms", "WARN retry {} of frame {}"]
    texts = [kinds[kind].format(*random.integers(1, 999, 2)) for kind in random.integers(0, 3, lines)]
    log = normal_plant(lines, 0).select("time", message=pl.Series(texts))
    model, miner = offnominal.fit(logs=log), TemplateMiner(config=TemplateMinerConfig())

    def mine():
        return [miner.add_log_message(text) for text in texts]

    def match():
        return [miner.get_parameter_list(miner.match(text).get_template(), text) for text in texts]

    mine()

    def our_mining():
        return Templates.mine(with_shapes(pl.DataFrame({"text": texts}))["shape"])

    yield Race(f"Log: mine the templates of {lines:,} lines", our_mining, "drain3", mine)
    yield Race(
        "Log: all of `fit` on them, with its held-out refits (the peer only mines)",
        partial(offnominal.fit, logs=log),
        "drain3",
        mine,
    )
    yield Race(f"Log: match {lines:,} lines and read their values", partial(model.detect, logs=log), "drain3", match)


def races():
    yield arma_race(2000)
    yield arma_race(20_000)
    yield from log_races(50_000)
    yield Race("Trees: try all 11,568 over 5 detectors, on 20 rows", partial(search, planted(5, 20)[1], "enumerate"))
    yield Race("Trees: anneal over 10 detectors, on 10,000 rows", partial(search, planted(10, 10_000)[1], "anneal"))
