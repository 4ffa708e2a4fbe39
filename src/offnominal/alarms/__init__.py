"""Scores to alarms, and alarms to explained events."""
