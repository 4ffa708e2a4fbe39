"""The expression language that detectors and `--running` share. Nothing here runs a user's text as code.

Read text into a tree:

    scope = Scope.of(schema, ["k"], {"q": "k*sqrt(`FT-101.PV`)"})    # tags, other names, named sub-expressions
    tree = scope.parse('q > 3 and MODE == "RUN"', "rule 2")          # InputError with the place and the nearest name
    tree = parse("a*x + b")                                          # any name will do

A tree is a `Node(op, args, value)`. `a <= b` is `Node("<=", (a, b))`; `>` and `>=` are turned round, and a chain
becomes `and`. Conditions are 1 or 0, or NaN when a missing value leaves them open. `15s` is the number 15.

    names(tree, ...)                  the names used, sorted
    substitute(tree, {"k": 2.0})      with numbers or trees in place of names
    call("-", left, right)            a new tree from trees and numbers
    derivative(tree, "k")             a tree; exact, and it passes through the time functions
    written(tree)                     text that `parse` reads back: what a model file keeps

Calculate, with numpy broadcasting and no compiling. Values are arrays or numbers, by name:

    evaluate(tree, values)                       one array
    calculate = Calculation(trees, step)         many trees, sharing their common parts; keep it, to call it often
    calculate(values)                            a list of arrays of one shape
    calculate(values, state)                     the next rows of a stretch, with `state = calculate.start()`

Only the time functions (delay, lag, change, mean, integral) need `step`, in microseconds, and a state. Their rows lie
along the first axis. `split_windows` takes them out of trees, for a kernel to read as columns.

Compile: `statements(trees, places)` gives scalar Python lines, and `compiled(source)` makes a module of them whose
`@kernel` functions are cached on disk.
"""

from offnominal.equations.calculation import Calculation, evaluate, split_windows
from offnominal.equations.code import compiled, statements
from offnominal.equations.derivatives import derivative
from offnominal.equations.parsing import Scope, parse, written
from offnominal.equations.tree import Node, call, names, substitute

__all__ = [
    "Calculation",
    "Node",
    "Scope",
    "call",
    "compiled",
    "derivative",
    "evaluate",
    "names",
    "parse",
    "split_windows",
    "statements",
    "substitute",
    "written",
]
