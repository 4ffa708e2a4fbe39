"""A simulated boiler behind a local OPC UA server, with the monitor and its dashboard on it."""

import asyncio
import queue
import shlex
import sys
import threading
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from offnominal.errors import import_extra
from offnominal.model import fit
from offnominal.plants import boiler
lazy from offnominal.live.running import run_with_dashboard
lazy from offnominal.live.service import Plan
lazy from offnominal.live.watcher import Policy

SPEED = 30  # seconds of the boiler's time in one of ours
_QUIET_SECONDS = 600  # before the first fault


def run(folder: Path, seed: int, port: int) -> None:
    """Until Ctrl-C."""
    server = import_extra("offnominal.live.simulator", "live").PlantServer(list(boiler.TAGS))
    print("Simulating a healthy day of the boiler, and learning from it.", file=sys.stderr)
    boiler.scenario(seed).write(folder)
    model = folder / "plant.model"
    fit(folder / "train.parquet", folder / "plant.toml").save(model)
    # The boiler's clock starts anew each time, so each time has its own state.
    state = folder / f"state-{datetime.now():%Y%m%d-%H%M%S}"
    addresses: queue.Queue[str] = queue.Queue()
    stopping = threading.Event()

    async def play() -> None:
        async with server:
            addresses.put(server.address)
            start = datetime.now().replace(microsecond=0)
            for lap in count(seed):
                faults = boiler.demo_faults(lap)
                rows = boiler.simulate(boiler.DEMO_SECONDS, 2 * lap + 1, faults)[faults[0].start - _QUIET_SECONDS :]
                rows = rows.with_columns(time=rows["time"] - rows["time"][0] + start)
                for row in rows.iter_rows(named=True):
                    await server.show(row.pop("time"), row)
                    await asyncio.sleep(1 / SPEED)
                    if stopping.is_set():
                        return
                start = rows["time"][-1] + timedelta(minutes=10)  # a gap, since the next lap starts from another state

    plant = threading.Thread(target=lambda: asyncio.run(play()), daemon=True)
    plant.start()
    address = addresses.get(timeout=120)
    words = ["offnominal", "watch", str(model), "--source", address, "--state", str(state), "--port", str(port)]
    print(
        f"The boiler runs at {SPEED} times its speed, and its first fault comes in about {_QUIET_SECONDS // SPEED} "
        f"seconds. Ctrl-C stops it. This is the command that watches it:\n  {shlex.join(words)}",
        file=sys.stderr,
    )
    try:
        run_with_dashboard(Plan(model, address, state, policy=Policy(wait=0.5)), "127.0.0.1", port)
    finally:
        stopping.set()
        plant.join(5)
