"""Real parts on loopback, for the live tests and benchmarks."""

import asyncio
import getpass
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from paho.mqtt import client as mqtt

from offnominal.live.dashboard import listen, serving
from offnominal.live.service import Service
from offnominal.live.simulator import PlantServer


def until(condition, seconds=180):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return answer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def gist(events):
    """What must be the same however the rows came."""
    return [
        (event["start"], event["end"], event["kind"], event["summary"], [one["tag"] for one in event["suspects"]])
        for event in events
    ]


@contextmanager
def watching(plan, token=None):
    """A monitor in a thread of this process. Its dashboard is at `.url`."""
    with listen("127.0.0.1", 0, token) as listener, Service(plan) as service, serving(service, listener, token) as url:
        service.url, thread = url, threading.Thread(target=service.run)
        thread.start()
        try:
            yield service
            assert thread.is_alive(), "the monitor died"
        finally:
            service.stopping.set()
            thread.join()


def scored(service, rows):
    """Wait until so many rows are stored, and give the alarms."""
    until(lambda: service.store.fact("progress")["counts"].get("rows", 0) >= rows or service.stopping.is_set())
    return service.watcher.alarms.select()


class Program:
    """A server that can be stopped and started again on its port."""

    def __init__(self, name):
        self.program = shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is absent")
        self.port, self.arguments = free_port(), []

    def __enter__(self):
        self.process = subprocess.Popen([self.program, *self.arguments], stderr=subprocess.DEVNULL)
        until(lambda: answers(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, f"{self.program} did not start"
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


class Broker(Program):
    def __init__(self, folder, *settings):
        super().__init__("mosquitto")
        lines = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
        ]
        lines += ["max_inflight_messages 0", f"listener {self.port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.arguments, self.url = ["-c", folder / "mosquitto.conf"], f"mqtt://127.0.0.1:{self.port}/plant/#"

    def publish(self, messages, prepare=lambda client: None):
        """Send (topic, payload) pairs at QoS 1, and return once the broker has them all."""
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        for count, (topic, payload) in enumerate(messages):
            sent = client.publish(topic, payload, qos=1)
            if count % 500 == 0:
                sent.wait_for_publish(180)
        sent.wait_for_publish(180)
        client.disconnect()
        client.loop_stop()


def json_rows(frame):
    return [("plant/rows", json.dumps(row, default=str)) for row in frame.iter_rows(named=True)]


def topic_per_tag(frame):
    for row in frame.iter_rows(named=True):
        moment = str(row.pop("time"))
        yield from ((f"plant/{tag}", json.dumps({"time": moment, "value": value})) for tag, value in row.items())


class Opc:
    """The demo's OPC UA server, driven from ordinary code."""

    def __init__(self, tags, port=0):
        self.plant = PlantServer(tags, port)

    def __enter__(self):
        async def serve():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            async with self.plant:
                started.set()
                await self._stop.wait()

        started, self._thread = threading.Event(), threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        until(started.is_set)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(180)

    def show(self, frame):
        for row in frame.iter_rows(named=True):
            self.call(self.plant.show(row.pop("time"), row))


@contextmanager
def webhook():
    """A receiver with `.url`, `.got` (headers and body of each message), `.refused`, and `.down` to make it refuse."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            down = server.down
            server.refused += down
            if not down:
                server.got.append((self.headers, json.loads(body)))
            self.send_response(503 if down else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.down, server.refused = [], False, 0
        server.url, server.handle_error = f"http://127.0.0.1:{server.server_port}/hook", lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
