import ast
import subprocess
import sys
from pathlib import Path

import offnominal

LAYERS = [
    {"errors", "progress"},
    {"arrays"},
    {"words", "records", "files"},
    {"data"},
    {"equations"},
    {"detectors"},
    {"fusion"},
    {"alarms"},
    {"config"},
    {"pipeline"},
    {"report"},
    {"result"},
    {"monitor"},
    {"model"},
    {"evaluate", "conformance", "sklearn"},
    {"explain", "tuning"},
    {"plants"},
    {"live", "fleet"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imported(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "relative imports would hide from this test"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def test_imports_point_one_way():
    root = Path(offnominal.__file__).parent
    wrong = []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for package, other, *_ in (f"{name}.".split(".") for name in imported(ast.parse(path.read_text("utf-8")))):
            if package == "offnominal" and other != own and RANK[other] >= RANK[own]:
                wrong.append(f"{path.relative_to(root)} imports {other}")
    assert not wrong


def test_importing_and_help_load_nothing_heavy():
    code = "import sys, offnominal.cli; offnominal.cli.application(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "polars", "numba", "pydantic", "scipy", "plotly"}.intersection(loaded)
