"""An expression as a tree, and the ways to walk and rebuild one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from offnominal.equations.operations import WINDOWS


class Node(NamedTuple):
    op: str  # "number", "name", or a key of OPERATIONS
    args: tuple[Node, ...] = ()
    value: Any = None  # a number's float, or a name's text


ZERO, ONE = Node("number", value=0.0), Node("number", value=1.0)


def named(name: str) -> Node:
    return Node("name", value=name)


def as_tree(item: Node | float) -> Node:
    return item if isinstance(item, Node) else Node("number", value=float(item))


def call(op: str, *args: Node | float) -> Node:
    return Node(op, tuple(map(as_tree, args)))


def fold[Result](trees: Sequence[Node], combine: Callable[[Node, list[Result]], Result]) -> list[Result]:
    """Combine each node with its arguments' results, leaves first. A shared node is visited once, with no recursion."""
    done: dict[int, Result] = {}
    stack = list(reversed(trees))
    while stack:
        node = stack.pop()
        if waiting := [arg for arg in node.args if id(arg) not in done]:
            stack += [node, *reversed(waiting)]
        elif id(node) not in done:
            done[id(node)] = combine(node, [done[id(arg)] for arg in node.args])
    return [done[id(tree)] for tree in trees]


def names(*trees: Node) -> list[str]:
    found: set[str] = set()
    fold(trees, lambda node, _: found.add(node.value) if node.op == "name" else None)
    return sorted(found)


def substitute(tree: Node, meanings: Mapping[str, Node | float], build: Callable[..., Node] = call) -> Node:
    def rebuild(node: Node, args: list[Node]) -> Node:
        if node.op == "name":
            return as_tree(meanings.get(node.value, node))
        return build(node.op, *args) if args else node

    return fold([tree], rebuild)[0]


def simplified(op: str, *args: Node) -> Node:
    """Like `call`, but without the zeros and ones that the chain rule leaves behind."""
    first, last = args[0], args[-1]
    if (op == "*" and ZERO in args) or (op in ("/", "neg", *WINDOWS) and first == ZERO):
        return ZERO
    if (op, last) in (("+", ZERO), ("-", ZERO), ("*", ONE), ("/", ONE), ("**", ONE)):
        return first
    if (op, first) in (("+", ZERO), ("*", ONE)) or (op == "where" and args[1] == last):
        return last
    return call("neg", last) if (op, first) == ("-", ZERO) else call(op, *args)
