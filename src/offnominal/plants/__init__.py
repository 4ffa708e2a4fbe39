"""Simulated plants, for demos, tests and benchmarks."""
