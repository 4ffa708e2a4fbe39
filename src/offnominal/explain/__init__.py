"""Why a score was high: change tags over an event, replay, and see what the score does."""

from offnominal.explain.explanation import METHODS, Explanation, explain

__all__ = ["METHODS", "Explanation", "explain"]
