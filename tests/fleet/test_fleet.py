import json
import subprocess
import sys
import time

import polars as pl
import pytest
from distributed import Client, LocalCluster

import offnominal
from offnominal.conformance import normal_plant
from offnominal.fleet import run_fleet
from offnominal.fleet.store import Place
from tests.samples import changed

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def recordings(seed):
    """Odd assets have a fault, which lasts to the end in every second one of them."""
    run = normal_plant(400, 100 + seed)
    last = 399 if seed % 4 == 3 else 260
    return normal_plant(1500, seed), changed(run, "flow", 200, last, pl.col("flow") + 40 * (seed % 2))


def write_assets(folder, count):
    for seed in range(count):
        (folder / f"pump {seed}").mkdir(parents=True)
        for name, frame in zip(("train", "may"), recordings(seed)):
            frame.write_parquet(folder / f"pump {seed}" / f"{name}.parquet")


def outline(events):
    return [(event["start"], event["end"], event["suspects"][0]["tag"]) for event in events]


def assert_same_as_one_by_one(read, seed):
    train, run = recordings(seed)
    alone = offnominal.fit(train).detect(run).as_json()["events"]
    assert len(alone) == seed % 2
    assert outline(json.loads(read())["events"]) == outline(alone)


@pytest.fixture(scope="module")
def scheduler():
    """Workers in this process, so that they share its memory:// files and compiled code."""
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as cluster:
        yield cluster.scheduler_address


def test_assets_are_ranked_and_a_bad_one_stops_no_other(command, tmp_path):
    write_assets(tmp_path / "site", 4)
    (tmp_path / "site/pump 1/may.events.csv").write_text("start,end,tags\n")
    (tmp_path / "site/pump 2/june.csv").write_text("nothing useful")
    (tmp_path / "site/empty").mkdir()
    ran = command("fleet", tmp_path / "site", "-o", tmp_path / "out", "--workers", 1, "--json")
    assets = json.loads(ran.out)["assets"]
    assert (ran.status, [asset["asset"] for asset in assets[:2]]) == (0, ["pump 3", "pump 1"])
    assert [asset["asset"] for asset in assets if asset["error"]] == ["empty"]
    assert [run["run"] for asset in assets for run in asset["runs"] if run["error"]] == ["june"]
    for seed in range(4):
        assert_same_as_one_by_one((tmp_path / f"out/pump {seed}/may/events.json").read_text, seed)
    assert 'href="pump%203/may/report.html"' in (tmp_path / "out/index.html").read_text()


def test_a_second_run_does_only_what_changed(tmp_path, scheduler):
    def rewritten(**options):
        files = [*tmp_path.glob("out/*/plant.model"), *tmp_path.glob("out/*/*/events.json")]
        before = {file: file.stat().st_mtime_ns for file in files}
        run_fleet(tmp_path / "site", tmp_path / "out", scheduler=scheduler, **options)
        return {str(file.relative_to(tmp_path / "out")) for file in files if file.stat().st_mtime_ns != before[file]}

    write_assets(tmp_path / "site", 3)
    rewritten()
    assert rewritten() == set()
    recordings(7)[1].write_parquet(tmp_path / "site/pump 0/may.parquet")
    recordings(7)[0].write_parquet(tmp_path / "site/pump 1/train.parquet")
    assert rewritten() == {"pump 0/may/events.json", "pump 1/plant.model", "pump 1/may/events.json"}
    assert len(rewritten(ignore="amps")) == 6


def test_one_table_with_an_asset_column_at_a_url(scheduler):
    names = ["../up", "b"]
    frames = [pl.concat(recordings(seed)).with_columns(Asset=pl.lit(name)) for seed, name in enumerate(names)]
    Place.of("memory://site/all.csv").write(pl.concat(frames).write_csv().encode())
    for unchanged in (0, 2):
        found = run_fleet("memory://site/all.csv", "memory://results", scheduler=scheduler, normal="..2024-01-31")
        assert ([asset["asset"] for asset in found["assets"]], found["unchanged"]) == (["b", "%2E.%2Fup"], unchanged)
    assert_same_as_one_by_one(Place.of("memory://results/b/all/events.json").read, 1)


def test_a_worker_killed_midway_loses_nothing(tmp_path):
    write_assets(tmp_path / "site", 16)
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen([*worker, "--nthreads", "1", "--host", "127.0.0.1"]) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            words = ["fleet", tmp_path / "site", "-o", tmp_path / "out", "--scheduler", address]
            workers.append(fleet := subprocess.Popen([sys.executable, "-m", "offnominal", *words]))
            while fleet.poll() is None and len(list(tmp_path.glob("out/*/plant.model"))) < 3:
                time.sleep(0.01)
            workers[0].kill()
            assert len(list(tmp_path.glob("out/*/may/report.html"))) < 16
            assert fleet.wait(300) == 0
        finally:
            for process in workers:
                process.kill()
                process.wait()
    for seed in range(16):
        assert_same_as_one_by_one((tmp_path / f"out/pump {seed}/may/events.json").read_text, seed)
