from datetime import datetime
from itertools import pairwise

import polars as pl
import pytest

import offnominal
from offnominal.live.sources import tail
from tests.live.rig import free_port, gist, scored, until, watching
from tests.report.plant import plant


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


@pytest.mark.parametrize("layout", ["wide", "long", "german", "jsonl", "mac"])
def test_a_file_that_grows_by_any_number_of_bytes_gives_what_detect_gives(once, data, expected, tmp_path, layout):
    texts = {
        "wide": data.write_csv(),
        "long": data.unpivot(index="time", variable_name="tag").sort("time").write_csv(),
        "german": "Export\r\n\r\n" + data.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n"),
        "mac": data.write_csv(line_terminator="\r"),
        "jsonl": data.write_ndjson(),
    }
    content, path = texts[layout].encode(), tmp_path / ("live.jsonl" if layout == "jsonl" else "live.csv")
    for first, stop in pairwise(len(content) * share // 97 for share in (0, 3, 19, 20, 60, 97)):
        append(path, content[first:stop])
        document = once(path)
        assert ("no line break" in str(document["notices"])) == (layout != "mac" and content[stop - 1] != ord("\n"))
    assert gist(document["events"]) == expected and document["rows"] == data.height
    assert once(path) == document and document["readings"]["repeated"] == document["readings"]["too_late"] == 0


def test_a_file_that_is_rewritten_whole_outlasts_a_cut_row_and_a_wrong_date(once, data, expected, tmp_path):
    long, path = data.unpivot(index="time", variable_name="tag").sort("time"), tmp_path / "live.parquet"
    wrong = long[:1].with_columns(time=datetime(2099, 1, 1))
    for parts in ([long[:400]], [long[:400], wrong], [long[:602], wrong], [long]):
        pl.concat(parts).write_parquet(path)
        document = once(path)
    assert gist(document["events"]) == expected and document["rows"] == data.height


@pytest.mark.parametrize("how", ["rename", "truncate", "replace"])
def test_rotation_loses_nothing(once, data, expected, tmp_path, how):
    path = tmp_path / "live.csv"
    data[:250].write_csv(path)
    once(path)
    if how == "replace":
        data.write_csv(tmp_path / "draft")
        (tmp_path / "draft").replace(path)
    else:
        append(path, data[250:600].write_csv(include_header=False).encode())
        if how == "rename":
            path.rename(tmp_path / "live.csv.1")
        else:
            (tmp_path / "live.csv.1").write_bytes(path.read_bytes())
        data[600:].write_csv(path)
    document = once(path)
    assert gist(document["events"]) == expected and document["rows"] == data.height


def test_a_folder_merges_by_time_whatever_the_names_and_formats(once, data, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "PIECE_BYTES", 8000)
    (folder := tmp_path / "drop").mkdir()
    data[:400].write_parquet(folder / "z.parquet")
    data[400:].select("time", "level", "flow").write_csv(folder / "a.csv")
    data[400:].select("time", "heat", "speed").write_csv(folder / "b.csv")
    (folder / "readme.txt").write_text("Exports land here.\n")
    document = once(folder)
    assert gist(document["events"]) == expected and document["readings"]["received"] == 4 * data.height


def test_bad_lines_and_a_wrong_date_stop_nothing(once, data, expected, tmp_path):
    path, lines = tmp_path / "live.csv", data.write_csv().splitlines(keepends=True)
    lines[30:30] = ["not a row at all\n"]
    lines[500:500] = ["2099-01-01T00:00:00.000000,5,20,70,9\n", "2024-13-45T00:00:00.000000,1,2,3,4\n"]
    for part in (lines[:501], lines[501:]):
        append(path, "".join(part).encode())
        document = once(path)
    assert gist(document["events"]) == expected and document["rows"] == data.height
    assert document["readings"]["ahead"] == 4 and document["readings"]["unreadable"] == 2


def test_the_hour_that_autumn_repeats_is_scored_twice(once, tmp_path):
    start = pl.lit(datetime(2024, 10, 6)).dt.replace_time_zone("UTC")
    times = (start + pl.duration(minutes=10 * pl.int_range(3060))).dt.convert_time_zone("Europe/Berlin")
    data = plant(3060).with_columns(time=times.dt.replace_time_zone(None))
    offnominal.fit(data[:3000], timezone="Europe/Berlin").save(model := tmp_path / "berlin.model")
    data[3000:3026].write_csv(path := tmp_path / "live.csv")
    for first, stop in pairwise((3026, 3030, 3032, 3060)):
        once(path, model=model)
        append(path, data[first:stop].write_csv(include_header=False).encode())
    assert data["time"][3030] < data["time"][3029] and once(path, model=model)["rows"] == 60


def test_replay_gives_the_same_and_then_the_silence_is_an_alarm(plan, data, expected, export):
    with watching(plan(export, replay=1000)) as service:
        assert gist(scored(service, data.height)) == expected
    with watching(plan(export, silence=0.5)) as service:
        alarms = service.watcher.alarms
        silent = until(lambda: alarms.select("WHERE id = 3"))[0]
        assert (silent["kind"], silent["state"]) == ("data", "active") and "No readings" in silent["summary"]
        assert service.troubles()
        append(export, plant(4400).tail(100).write_csv(include_header=False).encode())
        until(lambda: alarms.get(3)["state"] == "returned")
        assert (alarms.get(3)["start"], alarms.get(3)["end"]) == ("2024-03-01T01:10:00", "2024-03-01T01:11:39")


@pytest.mark.parametrize(
    ("source", "more", "words"),
    [
        ("{}/nowhere/live.csv", [], "no file or folder"),
        ("{}/other.csv", [], "no tag in common"),
        ("{}/other.csv", ["--replay", "0"], "speed above 0"),
        ("{}/other.csv", ["--wait", "soon"], "not a duration"),
        ("{}/other.csv", ["--webhook", "hook"], "must start with http"),
        ("{}/other.csv", ["--jsonl", "{}/other.csv"], "read as data"),
        ("ftp://127.0.0.1/x", [], "opc.tcp://"),
        ("mqtt://me:hunter2@127.0.0.1:PORT/x", [], "OFFNOMINAL_PASSWORD"),
        ("mqtt://127.0.0.1:PORT/a#/b", [], "not a topic filter"),
        ("opc.tcp://127.0.0.1:PORT?rot=x", [], 'Did you mean "root"'),
        ("opc.tcp://127.0.0.1:PORT", ["--key", "{}/other.csv"], "together"),
    ],
)
def test_a_wrong_source_is_refused(command, model_file, tmp_path, source, more, words):
    plant(50).select("time", other="flow").write_csv(tmp_path / "other.csv")
    given = [word.replace("PORT", str(free_port())).format(tmp_path) for word in (source, *more)]
    ran = command("watch", model_file, "--state", tmp_path / "state", "--once", "--source", *given)
    assert ran.status == 2 and words in ran.err and "hunter2" not in ran.err


def test_a_logger_that_restarts_with_its_columns_in_another_order(once, data, expected, tmp_path):
    path, turned = tmp_path / "live.csv", data[100:].select("time", *data.columns[:0:-1]).write_csv().splitlines(True)
    header, rows = data[:100].write_csv().split("\n", 1)
    for part in (header + "\n", rows + turned[0], "".join(turned[1:300]), "".join(turned[300:])):
        append(path, part.encode())
        document = once(path)
    assert gist(document["events"]) == expected and document["rows"] == data.height
