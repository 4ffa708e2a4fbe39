"""Trees to Python statements, and statements to cached machine code. No text of the user's reaches either."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from offnominal.equations.operations import OPERATIONS
from offnominal.equations.tree import Node, fold

_NO_FILE = "<equations>"
_PREAMBLE = """import numba
import numpy as np
from offnominal.arrays import kernel

@kernel
def where(condition, then, otherwise):
    return then if condition else otherwise

"""


def statements(trees: Sequence[Node], places: Mapping[str, str], prefix: str = "t") -> tuple[list[str], list[str]]:
    """Lines that calculate the trees, each common part once, and the variable that holds each result.

    `places` gives the Python for each name, such as "x[0]". The lines need `np` and `where`.
    """
    variables: dict[str, str] = {}

    def assign(node: Node, args: list[str]) -> str:
        if node.op == "name":
            code = places[node.value]
        elif node.op == "number":
            code = f"np.float64({float(node.value)!r})"  # Python's own floats raise on overflow and division by zero
        elif node.op == "**" and node.args[1].op == "number" and node.args[1].value in (1, 2, 3, 4):
            code = " * ".join(args[:1] * int(node.args[1].value))
        else:
            code = OPERATIONS[node.op].code.format(**dict(zip("abc", args)))
        return variables.setdefault(code, f"{prefix}{len(variables)}")

    results = fold(trees, assign)
    return [f"{variable} = {code}" for code, variable in variables.items()], results


@cache
def compiled(source: str) -> ModuleType:
    """A module from generated source, which may use `np`, `numba`, `where`, `@kernel` and the flag `CACHED`."""
    source = _PREAMBLE + source
    module = ModuleType("offnominal_" + hashlib.sha256(source.encode()).hexdigest()[:32])
    file = _NO_FILE
    # numba caches only functions that have a file. What runs is the text in hand, never what the file holds.
    with suppress(OSError, RuntimeError):  # no home, or a read-only one: compile in each process
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "offnominal"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / f"{module.__name__}.py"
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as stream:
            stream.write(source)
        file = str(path)
    sys.modules[module.__name__] = module  # numba finds a cached function's globals by its module's name
    vars(module)["CACHED"] = file != _NO_FILE and os.access(file, os.W_OK)
    exec(compile(source, file, "exec"), module.__dict__)
    return module
