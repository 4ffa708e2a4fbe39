"""Rules as the user writes them, taken apart into clauses whose residuals can be measured."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, FiniteFloat

from offnominal.data.schema import Schema
from offnominal.detectors.protocol import Settings
from offnominal.equations import Node, Scope, call, names
from offnominal.equations.tree import ONE, fold, named
from offnominal.errors import InputError
from offnominal.records import Record
from offnominal.words import SECOND

Kind = Literal["==", "<=", "<"]  # how a clause's residual must compare with 0
MOST_RULES = 2000


class Rule(Record):
    rule: str = Field(description="A comparison, or several joined by and, or and not.")
    when: str | None = Field(None, description="While this is false or unknown, the rule is not fitted or checked.")
    name: str | None = Field(None, description="Shown before the rule in events.")
    tolerance: Annotated[FiniteFloat, Field(ge=0)] | None = Field(
        None, description="How far off the rule may be, in its own units. An equality's is fitted if left out."
    )

    @property
    def words(self) -> str:
        when = f"when {self.when}" if self.when else ""
        if self.name:
            return f'"{self.name}" ({f"{self.rule} {when}".strip()})'
        return f'"{self.rule}"' + (f" ({when})" if when else "")


Rules = tuple[Annotated[Rule, BeforeValidator(lambda rule: {"rule": rule} if isinstance(rule, str) else rule)], ...]


class InvariantSettings(Settings):
    rules: Rules = Field(description="What must hold: each is a string, or a table of rule, when, name and tolerance.")
    parameters: dict[str, FiniteFloat] = Field({}, description="Unknown coefficients, with their starting values.")
    definitions: dict[str, str] = Field({}, description="Named sub-expressions.")


class Clause(NamedTuple):
    words: str  # of its rule
    kind: Kind
    left: Node
    right: Node
    when: Node | None

    @property
    def difference(self) -> Node:
        return call("-", self.left, self.right)

    @property
    def residual(self) -> Node:
        """Left minus right; NaN while the rule does not apply."""
        return call("where", self.when, self.difference, call("/", 0, 0)) if self.when else self.difference


def read_clauses(settings: InvariantSettings, schema: Schema) -> list[Clause]:
    if not 0 < len(settings.rules) <= MOST_RULES:
        raise InputError(f'Give from 1 to {MOST_RULES} rules, as in rules = ["FLOW_IN == FLOW_OUT"].')
    for name in {*settings.parameters, *settings.definitions} & set(schema.names):
        raise InputError(f'"{name}" is a tag, so it cannot be a parameter or a definition too. Choose another name.')
    scope = Scope.of(schema, settings.parameters, settings.definitions)
    watched = {tag.name for tag in schema.tags if not tag.context}
    clauses = []
    for number, rule in enumerate(settings.rules, 1):
        tree = _read(rule.rule, f"Rule {number}", scope, schema)
        when = _read(rule.when, f"The `when` of rule {number}", scope, schema) if rule.when else None
        if tree.op not in ("==", "<=", "<", "!=", "and", "or", "not"):
            raise InputError(f"Rule {number}, {rule.words}, states nothing. Compare two sides with ==, <= or >=.")
        if when and (unknown := set(names(when)) & set(settings.parameters)):
            raise InputError(f"The `when` of rule {number} uses {min(unknown)}, which cannot be fitted. Give a number.")
        for kind, left, right in _comparisons(tree, rule.tolerance):
            if not watched.intersection(names(left, right)):
                raise InputError(f"Rule {number}, {rule.words}, has no tag to watch. Put context tags in `when`.")
            clauses.append(Clause(rule.words, kind, left, right, when))
    for name in set(settings.parameters) - set(names(*(clause.difference for clause in clauses))):
        raise InputError(f'No rule uses the parameter "{name}". Remove it.')
    return clauses


def _read(text: str, place: str, scope: Scope, schema: Schema) -> Node:
    """A counter reaches a detector as its rise in each step, so its change is their sum and its total is lost."""
    counters = {named(tag.name) for tag in schema.tags if tag.counter}

    def rebuild(node: Node, args: list[tuple[Node, set[str]]]) -> tuple[Node, set[str]]:
        match node:
            case Node("-", (Node("name") as tag, Node("delay", (earlier, span)))) if tag in counters and tag == earlier:
                return call("/", call("integral", tag, span), schema.step / SECOND), set()
            case Node("name") if node in counters:
                return node, {node.value}
        return node._replace(args=tuple(arg for arg, _ in args)), {name for _, totals in args for name in totals}

    ((tree, totals),) = fold([scope.parse(text, place)], rebuild)
    if totals:
        raise InputError(f"{place} uses the total of a counter. Use its rise, as in change(`{min(totals)}`, 10min).")
    return tree


def _comparisons(tree: Node, tolerance: float | None) -> list[tuple[Kind, Node, Node]]:
    """Two-sided limits become two clauses, so that each side gives one edge of a tag's band."""
    if tree.op == "and":
        return [found for side in tree.args for found in _comparisons(side, tolerance)]
    if tree.op not in ("==", "<=", "<"):
        return [("==", tree, ONE)]
    left, right = tree.args
    if tree.op == "==":
        if tolerance is None:
            return [("==", left, right)]
        return [("<=", left, call("+", right, tolerance)), ("<=", right, call("+", left, tolerance))]
    sides = [left.args[0], call("neg", left.args[0])] if left.op == "abs" else [left]
    return [("<" if tree.op == "<" else "<=", side, call("+", right, tolerance or 0)) for side in sides]
