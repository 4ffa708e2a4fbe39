"""Time and peak memory of whole commands as the input grows:  python -m benchmarks.scale SCRATCH_FOLDER [PART ...]

The parts are rows, csv, tags and fleet. The inputs are made in the folder, which needs 25 GB.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet

import offnominal
from benchmarks.plants import wide_plant

PIECE = 200_000


def run(label, *words):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "offnominal", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    print(f"| {label} | {time.perf_counter() - started:.1f} s | {usage.ru_maxrss / 1e6:.2f} GB |", flush=True)


def write(path, rows, tags):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    code = f"from benchmarks.scale import write_pieces; write_pieces({str(path)!r}, {rows}, {tags})"
    if not path.exists():
        subprocess.run([sys.executable, "-c", code], check=True)
    return path


def write_pieces(path, rows, tags):
    pieces = (wide_plant(min(PIECE, rows - first), tags, first, 1_000_000) for first in range(0, rows, PIECE))
    if path.endswith(".csv"):
        with open(path, "wb") as file:
            for index, piece in enumerate(pieces):
                piece.write_csv(file, include_header=index == 0, float_precision=3)
        return
    with pyarrow.parquet.ParquetWriter(path, wide_plant(1, tags).to_arrow().schema, use_dictionary=False) as writer:
        for piece in pieces:
            writer.write_table(piece.to_arrow())


def fit_and_detect(folder, rows, tags=86, ending="parquet"):
    data, label = write(folder / f"{rows}x{tags}.{ending}", rows, tags), f"{rows:,} rows of {tags:,} tags, {ending}"
    run(f"fit, {label}", "fit", data, "-o", folder / "plant.model")
    run(f"detect, {label}", "detect", folder / "plant.model", data, "-o", folder / "out")
    return data


def outline(events):
    return [(event["start"], event["end"], event["kind"]) for event in events]


def same_events(label, written, train, run):
    alone = offnominal.fit(train).detect(run).as_json()["events"]
    if outline(json.loads(written.read_text())["events"]) != outline(alone):
        sys.exit(f"{label}: the events differ")


def rows(folder, ending="parquet"):
    small = fit_and_detect(folder, 2_000_000, ending=ending)
    events = shutil.copy(folder / "out/events.json", folder / "small.json")
    fit_and_detect(folder, 20_000_000, ending=ending).unlink()
    frame = offnominal.read(small)
    same_events("streamed and in memory", events, frame, frame)


def fleet(folder):
    for assets, workers in ((100, 2), (1000, 2), (1000, 1)):
        site, out = folder / f"site{assets}", folder / "results"
        for asset in range(assets):
            (site / str(asset)).mkdir(parents=True, exist_ok=True)
            wide_plant(5000, 10, asset * 7000).write_parquet(site / f"{asset}/train.parquet")
            wide_plant(2000, 10, asset * 7000 + 5000, 9000).write_parquet(site / f"{asset}/run.parquet")
        shutil.rmtree(out, ignore_errors=True)
        run(f"fleet, {assets:,} assets, workers: {workers}", "fleet", site, "-o", out, "--workers", workers)
    run("fleet, 1,000 assets, nothing changed", "fleet", site, "-o", out)
    for asset in site.iterdir():
        same_events(asset.name, out / asset.name / "run/events.json", asset / "train.parquet", asset / "run.parquet")
    shutil.rmtree(out)


PARTS = {
    "rows": rows,
    "csv": lambda folder: rows(folder, "csv"),
    "tags": lambda folder: fit_and_detect(folder, 20_000, 2000),
    "fleet": fleet,
}

if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    scratch.mkdir(parents=True, exist_ok=True)
    if len(parts := sys.argv[2:] or list(PARTS)) == 1:
        PARTS[parts[0]](scratch)
    else:
        for part in parts:
            subprocess.run([sys.executable, "-m", "benchmarks.scale", scratch, part], check=True)
