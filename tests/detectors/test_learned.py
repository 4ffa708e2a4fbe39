import numpy as np

from offnominal.data.block import Block
from offnominal.data.schema import Schema, Tag
from offnominal.detectors.learned import Learned, LearnedSettings
from offnominal.detectors.protocol import judge
from offnominal.detectors.training import Training


def test_a_biased_tag_is_blamed_while_another_is_missing():
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 1)) + 0.1 * random.normal(size=(3000, 6))
    values[2500:, 2] += 1
    values[2400:, 4] = np.nan
    rows = Block(np.arange(3000), values, np.zeros(values.shape, np.uint8))
    schema = Schema(tags=tuple(Tag(name=name) for name in "abcdef"), step=1, gap=10)
    fitted = Learned.fit(LearnedSettings(), Training.of(schema, rows.cut(0, 2000)))
    evidence = judge(fitted.detector, rows.cut(2500, 3000))
    assert np.median(evidence.raw) > 4 * np.quantile(fitted.held_out, 0.99)
    assert evidence.parts.sum(axis=0).argmax() == 2
    np.testing.assert_allclose(evidence.parts.sum(axis=1), evidence.raw)
