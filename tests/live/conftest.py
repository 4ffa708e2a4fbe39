import json

import pytest

import offnominal
from offnominal.live.service import Plan
from offnominal.live.watcher import Policy
from tests.live.rig import Broker, gist
from tests.report.plant import faulty, plant


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    plant(3000).write_csv(folder / "train.csv")
    offnominal.fit(folder / "train.csv").save(folder / "plant.model")
    return folder / "plant.model"


@pytest.fixture(scope="session")
def model(model_file):
    return offnominal.load(model_file)


@pytest.fixture(scope="session")
def data():
    """1,200 rows, with a fault in `level` that passes and one in `flow` that stays."""
    return faulty(faulty(plant(4200, seed=1).tail(1200), "level", (200, 300)), "flow", (1000, 1200))


@pytest.fixture(scope="session")
def expected(model, data):
    events = model.detect(data).as_json()["events"]
    assert [(one["suspects"][0]["tag"], one["end"] is None) for one in events] == [("level", False), ("flow", True)]
    return gist(events)


@pytest.fixture
def plan(model_file, tmp_path):
    def make(source, wait=0.5, silence=900, model=model_file, **more):
        return Plan(model, str(source), tmp_path / "state", policy=Policy(wait, silence), **more)

    return make


@pytest.fixture
def once(command, model_file, tmp_path):
    """Run `watch --once --json`, and give its document."""

    def run(source, *more, model=model_file):
        options = ["--state", tmp_path / "state", "--once", "--json", "--silence", "1h", *more]
        ran = command("watch", model, "--source", source, *options)
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    return run


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as started:
        yield started


@pytest.fixture
def export(data, tmp_path):
    data.write_csv(tmp_path / "export.csv")
    return tmp_path / "export.csv"
