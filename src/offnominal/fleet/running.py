"""Sending the jobs to a cluster, and writing the index."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from offnominal.config import Config
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError, import_extra
from offnominal.fleet.assets import find_assets
from offnominal.fleet.job import PLOTLY, Job, Outcome
from offnominal.fleet.ranking import index_page, rank, verdict
from offnominal.fleet.store import Place
from offnominal.progress import track
from offnominal.report.page import plotly_js

_CONNECT_SECONDS = 15


def run_fleet(
    source: str | Path,
    output: str | Path,
    config: str | Path | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    asset_column: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fit and score every asset that has changed, and rank them all. `options` are those of `fit`.

    A local cluster starts new processes, so a script must call this under `if __name__ == "__main__":`.
    """
    reading = {key: options.pop(key) for key in ReadOptions.model_fields if key in options}
    chosen = Config.read(config and Path(config).resolve()).overridden(**options)
    chosen.check()
    folder, out = Place.of(source), Place.of(output)
    jobs = [Job(asset, out / asset.name, chosen, reading) for asset in find_assets(folder, out, asset_column)]
    finished = [job.finished() for job in track(jobs, "Looking for changes")]
    due = [job for job, outcome in zip(jobs, finished) if outcome is None]
    outcomes = list(filter(None, finished))
    if due:
        (out / PLOTLY).write(plotly_js().encode())
        outcomes += track(_on_cluster(due, scheduler, workers), "Fitting and scoring", len(due))
    assets = rank(outcomes)
    (out / "index.html").write(index_page(folder.name, assets).encode())
    return {"verdict": verdict(assets), "unchanged": len(jobs) - len(due), "assets": assets}


def _on_cluster(jobs: list[Job], scheduler: str | None, workers: int | None) -> Iterator[Outcome]:
    distributed = import_extra("distributed", "fleet")
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=min(workers or os.cpu_count() or 1, len(jobs)),
                threads_per_worker=1,
                env={"POLARS_MAX_THREADS": "1"},
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves a health page even so
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler} ({error}). Check --scheduler.") from None
        # Dask gives a dead worker's tasks to another, and fails only a task that keeps killing them.
        futures = dict(zip(client.map(Job.run, jobs, pure=False), jobs))
        for future in distributed.as_completed(futures):
            job = futures.pop(future)
            try:
                yield future.result()
            except Exception as error:
                yield job.failed(error)
