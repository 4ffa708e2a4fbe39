"""The demo's first run is nearly all compiling. Two processes share that work, through numba's cache."""

import gc
import subprocess
import sys
import tomllib
from typing import Any

from offnominal.config import Choices, Config
from offnominal.model import fit
from offnominal.plants.boiler import CONFIG, circuit

_DETECTORS = tomllib.loads(CONFIG)["detectors"]


def rehearse() -> None:
    """Call this after simulating. If the simulator had to be compiled, then so does the rest."""
    if not circuit.was_compiled():
        return
    command = [sys.executable, "-P", "-m", __name__]  # -P: import nothing from the user's folder
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
        try:
            _run(one=_DETECTORS["plant"], two=_DETECTORS["plant"])  # two, so that they are fused
            other.wait()  # should it fail, the demo itself compiles what is missing
        finally:
            other.kill()


def _run(**detectors: dict[str, Any]) -> None:
    rows = circuit.simulate(2000)
    fit(rows, Config(Choices(detectors=detectors))).detect(rows)


if __name__ == "__main__":
    gc.disable()
    _run(tank=_DETECTORS["tank"])
