"""Exact derivatives, by the chain rule over the table of operations."""

from functools import cache

from offnominal.equations.operations import OPERATIONS
from offnominal.equations.parsing import Scope
from offnominal.equations.tree import ONE, ZERO, Node, fold, simplified, substitute


def derivative(tree: Node, name: str) -> Node:
    """The slope with respect to a name. Steps count as flat, and durations as fixed."""

    def slope(node: Node, slopes: list[Node]) -> Node:
        if all(inner == ZERO for inner in slopes):
            return ONE if node.op == "name" and node.value == name else ZERO
        meanings = {"y": node, **dict(zip("abc", node.args)), **dict(zip(("da", "db", "dc"), slopes))}
        return substitute(_rule(node.op), meanings, simplified)

    return fold([tree], slope)[0]


@cache
def _rule(op: str) -> Node:
    return Scope().parse(OPERATIONS[op].slope)
