"""The live monitor's promises, measured on the real command against real servers on loopback.

    python -m benchmarks.live sources FOLDER     BATADAL's two files through each kind of source, against `detect`
    python -m benchmarks.live kills [100]        kill -9 at random moments, with a file and with MQTT
    python -m benchmarks.live load [rows|tags] [READINGS_A_SECOND] [SECONDS]
    python -m benchmarks.live long [5000000]     memory and the store's size over many rows

It needs the `live` extra, the test group and mosquitto.
"""

import json
import random
import select
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from paho.mqtt import client as mqtt

import offnominal
from tests.live.rig import Broker, Opc, gist, json_rows, topic_per_tag, until, webhook
from tests.report.plant import faulty, plant


@contextmanager
def watching(model, source, state, *more):
    """The command, which is killed on leaving."""
    words = ["watch", model, "--source", source, "--state", state, "--port", 0, "--silence", "1h", *more]
    with tempfile.NamedTemporaryFile("r") as log:
        command = [sys.executable, "-c", "from offnominal.cli import main; main()", *map(str, words)]
        with subprocess.Popen(command, stderr=log) as process:
            process.wait_for = lambda text: until(lambda: text in Path(log.name).read_text())
            try:
                yield process
                assert process.poll() is None, Path(log.name).read_text()
            finally:
                process.kill()


def query(state, sql):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(state / "monitor.sqlite")) as database:
        return database.execute(sql).fetchall()
    return []


def counts(state):
    found = query(state, "SELECT value FROM facts WHERE name = 'progress'")
    return json.loads(found[0][0])["counts"] if found else {}


def wait_for_rows(state, rows):
    until(lambda: time.sleep(0.2) or counts(state).get("rows", 0) >= rows, 900)


def stored(state):
    return [json.loads(event) for (event,) in query(state, "SELECT event FROM alarms ORDER BY id")]


def sources(work, folder):
    train, test = (Path(folder, f"BATADAL_dataset0{number}.csv") for number in (3, 4))
    model = offnominal.fit(train, ignore="ATT_FLAG")
    model.save(saved := work / "town.model")
    wanted, data = gist(model.detect(test).as_json()["events"]), offnominal.read(test).drop("ATT_FLAG")
    (work / "drop").mkdir()
    for number, part in enumerate(data.iter_slices(500)):
        part.write_csv(work / "drop" / f"{number}.csv")
    with Broker(work) as broker, Opc(model.tags) as server:
        for name, source, more, feed in (
            ("file", test, [], None),
            ("replay", test, ["--replay", 2_000_000], None),
            ("folder", work / "drop", [], None),
            ("MQTT, JSON rows", broker.url, [], lambda: broker.publish(json_rows(data))),
            ("MQTT, a topic for each tag", broker.url, [], lambda: broker.publish(topic_per_tag(data))),
            ("OPC UA", server.plant.address, [], lambda: server.show(data)),
        ):
            with watching(saved, source, work / name, *more) as process:
                if feed:
                    process.wait_for("connected")
                    feed()
                wait_for_rows(work / name, data.height)
            print(
                f"{name}: {len(stored(work / name))} events, the same as detect: {gist(stored(work / name)) == wanted}"
            )


def kills(work, times=100):
    """Half of the kills for each source. The webhook is down for the middle third, and the broker restarts."""
    each, chance = int(times) // 2, random.Random(0)
    model = offnominal.fit(plant(5000))
    model.save(saved := work / "plant.model")
    data = plant(each * 1000, seed=1)
    for tag, first in (("level", 100), ("flow", 350)):
        data = faulty(data, tag, *((start, start + 80) for start in range(first, data.height, 500)))
    wanted, broker = gist(model.detect(data).as_json()["events"]), Broker(work)
    (path := work / "live.csv").write_text(data[:0].write_csv())

    def to_file(rows):
        with path.open("a") as file:
            file.write(rows.write_csv(include_header=False))

    def trickle(send, rows):
        for part in rows.iter_slices(50):
            send(part)
            time.sleep(0.03)

    for name, source, send in (
        ("file", path, to_file),
        ("MQTT", broker.url, lambda rows: broker.publish(json_rows(rows))),
    ):
        state, lines = work / name, work / name / "changes.jsonl"
        with webhook() as receiver:
            options = ["--wait", "200ms", "--webhook", receiver.url, "--jsonl", lines]
            for turn, rows in enumerate(data.iter_slices(1000)):
                receiver.down, feeder = each < 3 * turn < 2 * each, threading.Thread(target=trickle, args=(send, rows))
                with broker:
                    with watching(saved, source, state, *options) as process:
                        if turn % 5 == 4:  # while it starts, opens the store and replays its journal
                            time.sleep(chance.uniform(0.5, 2))
                        else:
                            process.wait_for("connected" if name == "MQTT" else "Watching")
                        feeder.start()
                        time.sleep(chance.uniform(0, 1))
                    feeder.join()
            with broker, watching(saved, source, state, *options):
                wait_for_rows(state, data.height)
                last = query(state, "SELECT max(id) FROM messages")
                until(lambda: query(state, "SELECT min(delivered) FROM outputs") == last)  # noqa: B023
        written = [json.loads(line) for line in lines.read_text().splitlines()]
        raised = [message["alarm"]["id"] for message in written if message["action"] == "raised"]
        hooked = {body["id"]: body for _, body in receiver.got}
        print(
            f"{name}: {each} kills; {counts(state)['rows']:,} of {data.height:,} rows; {len(wanted)} events, "
            f"as detect: {gist(stored(state)) == wanted}; raised once: {raised == list(range(1, len(wanted) + 1))}; "
            f"the webhook has all {len(written)} messages: {list(hooked.values()) == written} "
            f"({len(receiver.got) - len(hooked)} sent again, {receiver.refused} refused)"
        )


def packet(topic, payload, number):
    """A PUBLISH at QoS 1, made beforehand: sending through paho would cost as much as the monitor under test."""
    body = len(topic).to_bytes(2) + topic.encode() + number.to_bytes(2) + payload.encode()
    high, low = divmod(len(body), 128)
    return bytes([0x32, low | 128, high] if high else [0x32, low]) + body


def load(work, form="rows", rate=20_000, seconds=30):
    """100 tags. Latency runs from sending a fault's first alarmed row to seeing its alarm from another process."""
    per_second, wait = int(rate) // 100, 0.2
    rows = per_second * int(seconds)
    wide = pl.concat(
        [plant(5000 + rows, seed).drop("time").select(pl.all().name.suffix(str(seed))) for seed in range(25)],
        how="horizontal",
    )
    wide = wide.insert_column(0, plant(5000 + rows)["time"])
    model = offnominal.fit(wide[:5000])
    model.save(saved := work / "wide.model")
    data = wide[5000:]
    for turn, first in enumerate(range(600, rows - 50, 70)):  # far enough apart to be events of their own
        data = faulty(data, f"level{turn % 25}", (first, first + 3), by=3)
    numbers = cycle(range(1, 65_536))
    messages = [
        b"".join(packet(*message, next(numbers)) for message in (json_rows if form == "rows" else topic_per_tag)(row))
        for row in data.iter_slices(1)
    ]
    sent, seen, state = np.zeros(rows), {}, work / "state"

    with Broker(work) as broker, watching(saved, broker.url, state, "--wait", f"{wait}s") as process:
        process.wait_for("connected")
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", broker.port, keepalive=3600)
        (line := client.socket()).setblocking(True)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        database, watcher = sqlite3.connect(state / "monitor.sqlite"), psutil.Process(process.pid)

        def look(until_time):
            while True:
                for alarm, event in database.execute("SELECT id, event FROM alarms WHERE id > ?", [len(seen)]):
                    seen[alarm] = json.loads(event)["start"], time.perf_counter()
                if select.select([line], [], [], 0)[0]:
                    line.recv(1 << 20)  # the broker's acknowledgements
                if time.perf_counter() >= until_time:
                    return
                time.sleep(0.003)

        for row, batch in enumerate(messages):
            if row in (0, 500):  # the first rows load the compiled code
                if row:
                    wait_for_rows(state, row)
                began, cpu = time.perf_counter() - row / per_second, sum(watcher.cpu_times()[:2])
            look(began + row / per_second)
            sent[row] = time.perf_counter()
            line.sendall(batch)
        while counts(state).get("rows", 0) < rows:
            look(time.perf_counter() + 0.02)
        behind, busy = time.perf_counter() - sent[-1] - wait, sum(watcher.cpu_times()[:2]) - cpu
    delays = [
        at - sent[data["time"].search_sorted(datetime.fromisoformat(start))] - wait for start, at in seen.values()
    ]
    median, high = 1000 * np.percentile(delays, [50, 99])
    span = sent[-1] - sent[500]
    print(
        f"{form}: {100 * (rows - 500) / span:,.0f} readings a second for {span:.0f} s, "
        f"on {busy / (span + behind):.0%} of a core; {behind:.2f} s behind at the end; "
        f"{len(delays)} alarms, stored after {median:.0f} ms (median) and "
        f"{high:.0f} ms (99th percentile) beyond the wait; {counts(state)['received']:,} of {100 * rows:,} received"
    )


def long(work, rows=5_000_000):
    offnominal.fit(plant(5000)).save(saved := work / "plant.model")
    data, path, state = plant(int(rows), seed=1), work / "live.csv", work / "state"
    data = faulty(data, "level", *((first, first + 60) for first in range(500, data.height, 5000)))
    path.write_text(data[:0].write_csv())
    with watching(saved, path, state, "--keep-mb", 20) as process:
        done = 0
        for part in data.iter_slices(data.height // 10):
            for piece in part.iter_slices(10_000):
                with path.open("a") as file:
                    file.write(piece.write_csv(include_header=False))
                time.sleep(0.1)
            wait_for_rows(state, done := done + part.height)
            memory, size = (
                psutil.Process(process.pid).memory_info().rss,
                sum(one.stat().st_size for one in state.iterdir()),
            )
            print(f"{done:>10,} rows: {memory / 1e6:4.0f} MB of memory, {size / 1e6:3.0f} MB on disk")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (sources, kills, load, long)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[sys.argv[1]](Path(scratch), *sys.argv[2:])
