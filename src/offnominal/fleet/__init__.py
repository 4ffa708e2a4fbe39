"""Many assets, each fitted and scored by itself, on a Dask cluster."""

from offnominal.fleet.running import run_fleet

__all__ = ["run_fleet"]
