"""Text to a tree, by a whitelist over Python's syntax tree, and back."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple, NoReturn

from offnominal.data.schema import Schema
from offnominal.equations.operations import FUNCTIONS, INFIX, WINDOWS
from offnominal.equations.tree import Node, as_tree, call, fold, named
from offnominal.errors import InputError, nearest
from offnominal.words import SECOND, count, listing, parse_duration

MAX_CHARACTERS, MAX_TERMS, MAX_DEPTH, MAX_POWER = 50_000, 2_000, 120, 100

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
_TOKEN = re.compile(
    r"(?P<quoted>`(?:[^`]|``)+`)|(?P<text>\"[^\"]*\"|'[^']*')"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?P<unit>\w*)"
    rf"|(?P<sign>\*\*|[<>=!]=|[-+*/%^<>(),]|(?:and|or|not|if|else)(?![\w.]))|(?P<name>{_NAME})|(?P<stray>\S)"
)
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "**", ast.USub: "neg"}
_SIGNS |= {ast.Not: "not", ast.And: "and", ast.Or: "or"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_ARITIES = {name: operation.arity for name, operation in (FUNCTIONS | WINDOWS).items()}
_ARITIES |= {"clip": 3, "lag": 2, "change": 2, "ln": 1}
_QUOTE = "Put a tag with signs or spaces in backticks, as in `FT-101.PV`."
_STRAYS = {"=": "Write == to compare."} | dict.fromkeys("&|!~", f"Write and, or and not as words. {_QUOTE}")


@dataclass(frozen=True)
class Scope:
    """What names may mean."""

    known: Collection[str] | None = None  # None allows any name
    states: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each text tag, in the order of their codes
    definitions: Mapping[str, str] = field(default_factory=dict)  # named sub-expressions, in any order

    @classmethod
    def of(cls, schema: Schema, others: Iterable[str] = (), definitions: Mapping[str, str] | None = None) -> Scope:
        """A model's tags, and other names such as parameters."""
        states = {tag.name: tag.states for tag in schema.tags if tag.states}
        return cls({*schema.names, *others}, states, definitions or {})

    def parse(self, text: str, place: str = "The expression") -> Node:
        try:
            return _Reader(self, text, place, {}).read()
        except RecursionError, MemoryError:  # how Python's parser, and ours, run out of depth
            raise InputError(f"{place} is nested too deeply. The limit is {MAX_DEPTH} levels.") from None


parse = Scope().parse


def written(tree: Node) -> str:
    """Text that parses to the same tree."""

    def write(node: Node, args: list[str]) -> str:
        if node.op == "name":
            return "`{}`".format(node.value.replace("`", "``"))
        if node.op == "number":
            return f"({node.value!r})" if node.value < 0 else repr(node.value)
        if node.op in INFIX:
            return f"({args[0]} {node.op} {args[1]})"
        return {"neg": f"(-{args[0]})", "not": f"(not {args[0]})"}.get(node.op, f"{node.op}({', '.join(args)})")

    return fold([tree], write)[0]


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Reader:
    """Python sees only signs and numbered stand-ins, so a tag may be called `yield` or `E` and keep its place."""

    def __init__(self, scope: Scope, text: str, place: str, defined: dict[str, Node | None]) -> None:
        self.scope, self.text, self.place = scope, text, place
        self.defined = defined  # definitions read so far; None while one is being read
        self.tokens: list[_Token] = []

    def read(self) -> Node:
        if len(self.text) > MAX_CHARACTERS:
            raise InputError(f"{self.place} is too long. The limit is {count(MAX_CHARACTERS, 'character')}.")
        lines = []
        for index, match in enumerate(_TOKEN.finditer(self.text)):
            token = _Token("number" if match["number"] else match.lastgroup or "", match[0], match.start())
            if token.kind == "stray":
                self.refuse(token, _STRAYS.get(token.text, f"This is not allowed. {_QUOTE}"))
            self.tokens.append(token)
            lines.append(token.text.replace("^", "**") if token.kind == "sign" else f"_{index}")
        if not lines:
            raise InputError(f"{self.place} is empty. Write an expression, such as FLOW > 0.")
        depth = 0
        for token in self.tokens:
            depth += {"(": 1, ")": -1}.get(token.text, 0)
            if depth < 0:
                self.refuse(token, "This bracket closes nothing.")
            if depth > MAX_DEPTH:
                raise RecursionError
        if depth:
            self.refuse(self.tokens[-1], "A closing bracket is missing.")
        try:
            syntax = ast.parse("(" + "\n".join(lines) + ")", mode="eval").body  # a line's number is its token's
        except SyntaxError as error:
            token = self.tokens[min(error.lineno or 1, len(lines)) - 1]
            self.refuse(token, f"A sign or a value is missing near here. {_QUOTE}")
        tree = self.build(syntax)
        if fold([tree], lambda _, sizes: 1 + sum(sizes))[0] > MAX_TERMS:
            raise InputError(f"{self.place} is too large. The limit is {count(MAX_TERMS, 'term')}.")
        if fold([tree], lambda _, depths: 1 + max(depths, default=0))[0] > MAX_DEPTH:
            raise RecursionError
        return tree

    def refuse(self, where: _Token | ast.expr, problem: str) -> NoReturn:
        token = where if isinstance(where, _Token) else self.token(where)
        raise InputError(f'{self.place}, character {token.start + 1}, at "{token.text[:60]}": {problem}')

    def token(self, syntax: ast.expr) -> _Token:
        return self.tokens[syntax.lineno - 1]

    def build(self, syntax: ast.expr) -> Node:
        match syntax:
            case ast.Name():
                return self.leaf(self.token(syntax))
            case ast.UnaryOp(op, operand):
                inner = self.build(operand)
                if isinstance(op, ast.USub) and inner.op == "number":
                    return as_tree(0.0 - inner.value)
                return inner if isinstance(op, ast.UAdd) else call(_SIGNS[type(op)], inner)
            case ast.BinOp(left, op, right):
                tree = call(_SIGNS[type(op)], self.build(left), self.build(right))
                if tree.op == "**" and not _size(tree.args[1]) <= MAX_POWER:
                    self.refuse(right, f"This power is too large. The limit is {MAX_POWER}.")
                return tree
            case ast.BoolOp(op, values):
                return _chain(_SIGNS[type(op)], map(self.build, values))
            case ast.Compare(left, ops, rights):
                return _chain("and", map(self.comparison, [left, *rights], ops, rights))
            case ast.IfExp(test, body, orelse):
                return call("where", *map(self.build, (test, body, orelse)))
            case ast.Call(ast.Name() as function, args, []):
                return self.function(self.token(function), [self.build(arg) for arg in args])
        return self.refuse(syntax, "A sign or a value is out of place near here. Decimals take a point, as in 0.5.")

    def leaf(self, token: _Token) -> Node:
        if token.kind == "text":
            self.refuse(token, f'Text can only be compared with a text tag, as in MODE == "RUN". {_QUOTE}')
        if token.kind == "number":
            try:
                value = parse_duration(token.text) / SECOND if token.text[-1].isalpha() else float(token.text)
            except ValueError:
                self.refuse(token, f"This is neither a number nor a duration such as 15s. Multiply with *. {_QUOTE}")
            if not math.isfinite(value):
                self.refuse(token, "This number is too large.")
            return as_tree(value)
        name = token.text[1:-1].replace("``", "`") if token.kind == "quoted" else token.text
        known = self.scope.known
        if name in self.scope.definitions:
            return self.definition(token, name)
        if token.text in ("pi", "true", "false") and name not in (known or ()):
            return as_tree({"pi": math.pi, "true": 1, "false": 0}[name])
        if known is not None and name not in known:
            unquoted = [tag for tag in known if len(tag) > len(name) and self.text.startswith(tag, token.start)]
            hint = f" Write `{max(unquoted, key=len)}`, in backticks." if unquoted else ""
            self.refuse(
                token, "No such name." + (hint or nearest(name[:200], sorted({*known, *self.scope.definitions})))
            )
        return named(name)

    def definition(self, token: _Token, name: str) -> Node:
        if name not in self.defined:
            self.defined[name] = None
            reader = _Reader(self.scope, self.scope.definitions[name], f"The definition of {name}", self.defined)
            self.defined[name] = reader.read()
        return self.defined[name] or self.refuse(token, "This is defined in terms of itself.")

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Node:
        sign = _COMPARISONS[type(op)]
        for side, other in ((left, right), (right, left)):
            token = self.token(side)
            if isinstance(side, ast.Name) and token.kind == "text" and sign in ("==", "!="):
                tag = self.build(other)
                if states := list(self.scope.states.get(tag.value, ())):
                    if token.text[1:-1] not in states:
                        self.refuse(token, f"{tag.value} has no such state. Training showed {listing(states, 10)}.")
                    return call(sign, tag, states.index(token.text[1:-1]))
        sides = [self.build(left), self.build(right)]
        return call(sign.replace(">", "<"), *(sides[::-1] if ">" in sign else sides))

    def function(self, token: _Token, args: list[Node]) -> Node:
        name = token.text
        if name not in _ARITIES:
            self.refuse(token, "No such function." + (nearest(name[:200], _ARITIES) or " Multiply with *."))
        if name in ("min", "max") and len(args) > 1:
            return _chain(name, args)
        if len(args) != _ARITIES[name]:
            self.refuse(token, f"It takes {count(_ARITIES[name], 'argument')}, not {len(args)}.")
        if name == "clip":
            return call("min", call("max", *args[:2]), args[2])
        if name == "change":
            return call("-", args[0], call("delay", *args))
        return call({"lag": "delay", "ln": "log"}.get(name, name), *args)


def _chain(op: str, trees: Iterable[Node]) -> Node:
    return reduce(lambda left, right: call(op, left, right), trees)


def _size(exponent: Node) -> float:
    """How large an exponent is, as far as its numbers and powers of numbers show."""
    if exponent.op == "**" and all(arg.op == "number" for arg in exponent.args):
        base, power = (abs(arg.value) for arg in exponent.args)
        return min(base, 1000) ** power
    return abs(exponent.value) if exponent.op == "number" else 0
