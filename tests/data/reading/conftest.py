import math

import pytest

from offnominal.data.reading import containers, merging, read_table, survey, text
from offnominal.data.table import ReadOptions


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file. In text, ¶ ends a line."""

    def write(content, name="export.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.replace("¶", "\n").encode())
        return path

    return write


@pytest.fixture
def table(write):
    return lambda content, **options: read_table(write(content), ReadOptions(**options))


@pytest.fixture
def tags():
    """A table's tags as lists, with "bad" for NaN so that they compare equal."""

    def tags(table):
        frame = table.frame().drop("time")
        return {tag.name: ["bad" if isinstance(v, float) and math.isnan(v) else v for v in tag] for tag in frame}

    return tags


@pytest.fixture
def times():
    return lambda table: [moment.isoformat(" ").replace("+00:00", "Z") for moment in table.frame()["time"]]


@pytest.fixture
def little_memory(monkeypatch):
    """Read a few lines at a time and hold nothing, as for a file larger than memory."""

    def shrink(size=600):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        monkeypatch.setattr(containers, "BLOCK_CELLS", size // 4)
        monkeypatch.setattr(merging, "CHUNK_CELLS", size // 10)
        monkeypatch.setattr(survey, "HELD_BYTES", 0)

    return shrink
