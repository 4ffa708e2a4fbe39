"""Aggregation trees: how the detectors' verdicts become the plant's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from offnominal.arrays import Array
from offnominal.errors import InputError, nearest
from offnominal.fusion.nodes import FUNCTIONS, MAX, NEGOTIATE, evaluate, negotiation, probability, score_of
from offnominal.words import listing

__all__ = ["Node", "Tree", "entries", "probability", "score_of"]

MOST_LEAVES = 20_000
MOST_DEPTH = 100
_BARE = r"""[^\s(),"']+"""
_TOKEN = re.compile(rf""""(?:[^"]|"")*+"|'[^']*+'|{_BARE}|\S""")


def entries(names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """The places of the detectors that each entry of the config made: `amps` makes `amps:TAG`."""
    members: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        members.setdefault(name.partition(":")[0], []).append(column)
    return {entry: tuple(own) for entry, own in members.items()}


def _quoted(name: str) -> str:
    return name if re.fullmatch(_BARE, name) else '"' + name.replace('"', '""') + '"'


class Node(NamedTuple):
    function: int  # its place in FUNCTIONS
    children: tuple[Node | int, ...]  # a number is a detector's place among the names

    def inner(self) -> Iterator[Node]:
        """This node and those under it, children first."""
        for child in self.children:
            if isinstance(child, Node):
                yield from child.inner()
        yield self


@dataclass(frozen=True)
class Tree:
    root: Node
    names: tuple[str, ...]  # every detector, whether the tree uses it or not

    @classmethod
    def plain(cls, names: Sequence[str]) -> Tree:
        """The largest score of all."""
        return cls(Node(MAX, tuple(range(len(names)))), tuple(names))

    @classmethod
    def parse(cls, text: str, names: Sequence[str]) -> Tree:
        """Read `max(tank, mean(amps, "flow:FT 101"))`. The name `amps` stands for every detector `amps:TAG`."""
        return cls(_Parser(text, names).whole(), tuple(names))

    def __str__(self) -> str:
        return self.text(self.root)

    def text(self, part: Node | int) -> str:
        """A part of the tree, as `parse` reads it."""
        if isinstance(part, Node):
            words, at = [], 0
            while at < len(part.children):
                child = part.children[at]
                entry, own = self._entry_from.get(child, ("", ())) if isinstance(child, int) else ("", ())
                whole = own and part.children[at : at + len(own)] == own
                words.append(_quoted(entry) if whole else self.text(child))
                at += len(own) if whole else 1
            return f"{FUNCTIONS[part.function]}({', '.join(words)})"
        return _quoted(self.names[part])

    @cached_property
    def _entry_from(self) -> dict[int, tuple[str, tuple[int, ...]]]:
        """Each entry that made several detectors, by its first one."""
        several = ((entry, own) for entry, own in entries(self.names).items() if len(own) > 1)
        return {own[0]: (entry, own) for entry, own in several if entry not in self.names}

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The inner nodes, children first and the root last."""
        return tuple(self.root.inner())

    @cached_property
    def is_max(self) -> bool:
        return all(node.function == MAX for node in self.nodes)

    @cached_property
    def unused(self) -> tuple[str, ...]:
        """The detectors that the tree leaves out."""
        used = set(self.program[2].tolist())
        return tuple(name for column, name in enumerate(self.names) if column not in used)

    @cached_property
    def program(self) -> tuple[Array, Array, Array]:
        """The tree as `evaluate` takes it."""
        places = {id(node): len(self.names) + place for place, node in enumerate(self.nodes)}
        children = [places.get(id(child), child) for node in self.nodes for child in node.children]
        firsts = np.cumsum([0] + [len(node.children) for node in self.nodes])
        return np.array([node.function for node in self.nodes]), firsts, np.array(children, np.int64)

    def trace(self, scores: Array) -> tuple[Array, Array]:
        """Like `combine`, with the score of every one of `nodes` in place of the root's alone."""
        values, weights = np.empty((len(scores), len(self.nodes))), np.zeros(scores.shape)
        evaluate(*self.program, np.ascontiguousarray(scores, np.float64), values, weights)
        return values, weights

    def combine(self, scores: Array) -> tuple[Array, Array]:
        """The root's score (rows,), and the weight in its square of each detector's square (rows, detectors).

        A NaN in `scores` (rows, detectors) abstains, and so does a node whose children all do.
        """
        values, weights = self.trace(scores)
        return values[:, -1], weights

    def chances(self, scores: Array) -> dict[Node | int, float]:
        """The anomaly probability of every detector and node, for one row of scores."""
        values = np.concatenate([scores, self.trace(scores[None])[0][0]])
        return dict(zip([*range(len(scores)), *self.nodes], probability(values).tolist()))

    def transcripts(self, scores: Array) -> list[tuple[list[str], list[list[float]]]]:
        """For one row of scores, the children that take part in each negotiation, and their offers round by round."""
        chances = self.chances(scores)
        tables = (
            [child for child in node.children if not np.isnan(chances[child])]
            for node in self.nodes
            if node.function == NEGOTIATE
        )
        return [([*map(self.text, own)], negotiation([chances[child] for child in own])) for own in tables if own]


class _Parser:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.length, self.leaves = len(text), 0
        self.tokens = _TOKEN.finditer(text)
        self.members = entries(names) | {name: (column,) for column, name in enumerate(names)}
        self.advance()

    def advance(self) -> None:
        match = next(self.tokens, None)
        self.token, self.place = (match[0], match.start()) if match else ("", self.length)

    def refuse(self, place: int, problem: str) -> NoReturn:
        raise InputError(f"The tree, at character {place + 1}: {problem}")

    def whole(self) -> Node:
        parts = self.part(0)
        if self.token:
            self.refuse(self.place, f'"{self.token[:40]}" follows its end. Put all of it in one node, as in max(a, b).')
        return parts[0] if isinstance(parts[0], Node) else Node(MAX, tuple(parts))

    def part(self, depth: int) -> Sequence[Node | int]:
        word, place = self.token, self.place
        if word in ("", "(", ")", ",", '"', "'"):
            problem = "this quote is never closed." if word in ('"', "'") else "a detector or a node is missing."
            self.refuse(place, problem)
        self.advance()
        return [self.node(word, place, depth)] if self.token == "(" else self.detectors(word, place)

    def node(self, word: str, place: int, depth: int) -> Node:
        if word not in FUNCTIONS:
            hint = nearest(word[:40], FUNCTIONS)
            self.refuse(place, f'no node is called "{word[:40]}".{hint} There are {listing(FUNCTIONS)}.')
        if depth == MOST_DEPTH:
            self.refuse(place, f"nodes may be nested {MOST_DEPTH} deep at most.")
        children: list[Node | int] = []
        while not children or self.token == ",":
            self.advance()
            children += self.part(depth + 1)
        if self.token != ")":
            self.refuse(self.place, "a comma or a closing bracket is missing. Put a name that has spaces in quotes.")
        self.advance()
        return Node(FUNCTIONS.index(word), tuple(children))

    def detectors(self, word: str, place: int) -> tuple[int, ...]:
        name = word[1:-1].replace('""', '"') if word[0] in "\"'" else word
        if name not in self.members:
            hint = nearest(name[:200], self.members)
            self.refuse(place, f'no detector is called "{name[:200]}".{hint} There are {listing(list(self.members))}.')
        self.leaves += len(self.members[name])
        if self.leaves > MOST_LEAVES:
            self.refuse(place, f"a tree may have {MOST_LEAVES:,} leaves at most.")
        return self.members[name]
