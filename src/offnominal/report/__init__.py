"""Offline pages, their figures, and the files that a detection leaves."""
