"""Equalities whose evidence accumulates, and limits that alarm at once."""

from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.invariant.blame import BROKEN, blame, draw_bands
from offnominal.detectors.invariant.fitting import estimate, fit_rulebook, learn_rules
from offnominal.detectors.invariant.rulebook import Rulebook
from offnominal.detectors.invariant.rules import InvariantSettings, read_clauses
from offnominal.detectors.protocol import OBSERVED, Detector, Evidence, Fitted, Note, State, held_out
from offnominal.detectors.training import Span, Training

_BREACH_TIMES, _LEAST_BREACH = 4.0, 20.0  # a broken limit's z-score: so many times the highest normal one, or this
_GROSS = 100.0  # the z-score from which evidence grows only with its logarithm
_TIE = 0.9  # a tag with this share of the leader's blame explains a rule as well


class Invariant(Detector):
    settings_type = InvariantSettings

    book: Rulebook
    sampled: Array  # the columns whose held readings are skipped
    breach: float = 0.0  # the z-score of a limit that is only just broken

    @classmethod
    def fit(cls, settings: InvariantSettings, training: Training) -> Fitted:
        training, sampled = training.without_holds()
        book, coefficients, remarks = learn_rules(settings, training)
        clauses = read_clauses(settings, training.schema)

        def without(fold: Span) -> Invariant:
            rest = training.without(fold)
            partial = fit_rulebook(clauses, rest, estimate(clauses, rest, coefficients))
            if (partial.spreads < book.spreads / 100)[book.equalities].any():
                partial = book  # the other folds never tested some rule, so they give it no tolerance to go by
            offsets = np.where(book.equalities, partial.offsets, np.inf)  # limits need no calibration
            return cls(subjects=book.subjects, book=partial.but(offsets=offsets), sampled=sampled)

        raw = held_out(training, without)
        breach = max(_BREACH_TIMES * np.sqrt(np.nanmax(raw, initial=0)), _LEAST_BREACH)
        return Fitted(cls(subjects=book.subjects, book=book, sampled=sampled, breach=breach), raw, remarks)

    def start(self) -> State:
        means = {"leaning": self.book.leaning.start(), "scatter": self.book.scatter.start()}
        return self.book.start() | means | {"record": np.zeros(len(self.subjects))}

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        book, block = self.book, block.without_holds(self.sampled)
        strengths, slopes = book.measure(state, block)
        errors = np.where(book.equalities, strengths, np.nan)
        leaning = book.leaning(state["leaning"], errors)
        scatter = book.scatter(state["scatter"], np.abs(errors) - book.usual)  # errors that cancel out on average
        scores = np.where(scatter > np.abs(leaning), np.copysign(scatter, errors), leaning)
        breached = book.breached(strengths)
        scores += np.where(breached, strengths, 0)
        # A rule that held exactly in training breaks by millions of spreads, which would drown every other.
        shares = _soft_maximum((_GROSS * np.arcsinh(scores / _GROSS) + self.breach * breached) ** 2)
        scores += self.breach * breached
        evidence.raw[:] = np.where(np.isnan(strengths).all(axis=1), np.nan, shares.sum(axis=1))
        blame(scores, shares, slopes, book.pairs, book.equalities, state["record"], evidence.parts)
        evidence.bands[:, :, OBSERVED] = block.values[:, self._columns]
        draw_bands(strengths, scores, slopes, book.pairs, book.equalities, evidence.bands)
        self._name_rules(scores**2, evidence)

    @cached_property
    def _columns(self) -> Array:
        return np.array([self.book.columns[name] for name in self.subjects])

    def _name_rules(self, squares: Array, evidence: Evidence) -> None:
        """Note each broken rule, and the leading suspect with the worst of its own."""
        book = self.book
        rows = np.flatnonzero(evidence.raw > BROKEN / 2)
        suspects = evidence.parts[rows].argmax(axis=1)
        worst = (squares[rows] * self._involved[suspects]).argmax(axis=1)
        tied = evidence.parts[rows] > _TIE * evidence.parts[rows, suspects, None]
        tied &= self._involved[:, worst].T > 0
        for row, suspect, clause, alike in zip(rows.tolist(), suspects.tolist(), worst.tolist(), tied):
            tag = self.subjects[suspect]
            verdict = f"{tag} best explains it" if alike.sum() < 2 else f"{tag} is one of the tags that explain it"
            evidence.notes.append(Note(row, f"The rule {book.words[clause]} is broken, and {verdict}", tag))
        for row, clause in np.argwhere(squares > BROKEN).tolist():
            evidence.notes.append(Note(row, f"Broken rule: {book.words[clause]}"))
        evidence.notes.sort(key=lambda note: note.row)

    @cached_property
    def _involved(self) -> Array:
        involved = np.zeros((len(self.subjects), len(self.book.kinds)))
        involved[*self.book.pairs.T] = 1
        return involved


def _soft_maximum(squares: Array) -> Array:
    """Shares of (rows, clauses) that add up to a little over the largest, and to more where several are large."""
    return squares * (squares / np.maximum(np.linalg.norm(squares, axis=1, keepdims=True), 1e-300))
