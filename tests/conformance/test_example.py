import runpy
import tomllib
from pathlib import Path

from offnominal import conformance

EXAMPLE = Path(__file__).parents[2] / "examples" / "range_detector"


def test_the_example_detector_plugs_in_and_conforms(install_detector, monkeypatch):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    ((kind, target),) = project["entry-points"]["offnominal.detectors"].items()
    install_detector(kind, target)
    monkeypatch.syspath_prepend(EXAMPLE)
    case = runpy.run_path(str(EXAMPLE / "test_range_detector.py"))["CASE"]
    assert type(case.model.detectors["ranges"]).__name__ == "Range"
    for check in conformance.CHECKS:
        check(case)
