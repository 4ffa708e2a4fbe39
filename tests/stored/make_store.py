"""Makes `monitor-VERSION/`, a monitor's state that every later release must open and go on from.

    python -m tests.stored.make_store

Run it only while the store's version is unreleased. A new version gets a new folder, and the old ones stay.
"""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import offnominal
from offnominal.live import history
from offnominal.live.outputs import Courier, JsonLines
from offnominal.live.sources import open_source
from offnominal.live.sources.protocol import Setting
from offnominal.live.store import FILE, VERSION, Store
from offnominal.live.watcher import Policy, Watcher
from tests.report.plant import faulty, plant

STORED = Path(__file__).with_name(f"monitor-{VERSION}")
ROWS_READ = 330  # of live.csv, which is within its second fault


def make(work):
    (work / "plant.toml").write_text('[detectors.load]\nkind = "invariant"\nrules = ["flow == 2 * level + 10"]\n')
    data = plant(1450).select("time", "level", "flow")
    offnominal.fit(data[:1000], work / "plant.toml").save(STORED / "plant.model")
    live = faulty(faulty(data[1000:], "level", (100, 110), by=3), "flow", (328, 338), by=3)
    live.write_csv(STORED / "live.csv")

    model = offnominal.load(STORED / "plant.model")
    setting = Setting(model.knowledge.layout, model.knowledge.options, model.monitor().read)
    history._MOST_ENTRIES = 2  # so that there are closed segments as well as a journal
    with closing(Store(work)) as store:
        watcher, source = Watcher(model, store, Policy()), open_source(str(work / "live.csv"), setting)
        Courier(JsonLines(work / "unsent"), store, watcher.alarms)
        for rows in (150, 250, ROWS_READ + 5):
            live[:rows].write_csv(work / "live.csv")
            while (batch := source.poll(1)).readings.is_empty():
                pass
            batch.horizon = live["time"].to_physical()[rows - 5]  # five rows are left waiting
            watcher.step(batch, source)
        watcher.alarms.acknowledge(1, "operator", "seen")
        watcher.alarms.mark(1, "fault", "operator", "a loose wire")
        contents = {"alarms": watcher.alarms.select(), "messages": watcher.alarms.messages("")}
        (STORED / "contents.json").write_text(json.dumps(contents) + "\n")
        store.run("VACUUM INTO ?", str(STORED / FILE))


if __name__ == "__main__":
    shutil.rmtree(STORED, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
