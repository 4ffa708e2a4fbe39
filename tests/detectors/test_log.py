from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from offnominal import InputError, conformance
from offnominal.conformance import Case, normal_plant

MESSAGE, SECOND = pl.col("message"), pl.col("second")
STEPS = ["INFO accepted", "INFO copy made", "INFO copy made", "INFO verified", "INFO archived"]


def logged(seed, lines):
    log = pl.DataFrame(lines, ["second", "message", "job"], orient="row").sort("second", maintain_order=True)
    return log.with_columns(time=normal_plant(1, seed)["time"][0] + pl.duration(seconds=SECOND))


def station(seed, seconds, *extra):
    random = np.random.default_rng(seed)
    lines = [
        (at, f"INFO heartbeat temp={random.normal(40, 1):.1f}C count {seed * 9999 + at}") for at in range(0, seconds, 5)
    ]
    for at in range(1, seconds - 30, 30):
        valve = random.choice(["V1", "V2"])
        lines += [
            (at + 7 * step, f"INFO valve {valve} {done}")
            for step, done in enumerate(["unlocked", "is open", "shut again now"])
        ]
    lines += [
        (at, f"WARN retry of frame {random.integers(999)}")
        for at in random.integers(0, seconds, seconds // 40).tolist()
    ]
    return logged(seed, [(*line, None) for line in [*lines, *extra]])


def jobs(seed, seconds, odd=STEPS):
    """A job starts every 4 seconds, and job 100 goes through `odd`."""
    random, lines = np.random.default_rng(seed), []
    for job in range(0, seconds - 60, 4):
        steps = odd if job == 100 else STEPS
        times = job + np.cumsum(random.integers(1, 9, len(steps)))
        lines += [(at, step, f"J{job}") for at, step in zip(times.tolist(), steps)]
    return logged(seed, lines)


def case(logs, fault, settings=""):
    config = f'detectors.x.kind = "log"\n{settings}'
    return Case(normal_plant(3000, 0), normal_plant(600, 1), config, logs(0, 3000), logs(1, 600, fault))


PLAIN = case(station, (300, "ERROR lost the link"))
KEYED = case(jobs, STEPS[:2], 'detectors.x.group_by = "job"')


def alarms(case, logs):
    return case.model.detect(case.test, logs).alarms


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("case", [PLAIN, KEYED], ids=["plain", "keyed"])
def test_conforms(case, check):
    check(case)


def test_normal_logs_are_quiet():
    assert not alarms(PLAIN, station(1, 600)) and not alarms(KEYED, jobs(1, 660))


@pytest.mark.parametrize(
    ("logs", "words"),
    [
        (station(1, 600, (300, "INFO door forced")), 'never seen in training: "INFO door forced"'),
        (station(1, 600, (301, "INFO heartbeat temp=55.0C count 7")), "has 55.0C where training had about 40"),
        (station(1, 600).with_columns(MESSAGE.str.replace("V. is", "V7 is")), "has V7 where training had V"),
        (
            station(1, 600, *[(300 + n, "WARN retry of frame 5") for n in range(20)]),
            'more often than in training: "WARN',
        ),
        (station(1, 600).filter(~MESSAGE.str.contains("heart") | (SECOND < 400)), "have fallen silent"),
        (
            station(1, 600).filter(~MESSAGE.str.contains("unlocked") | (SECOND != 301)),
            'No "INFO valve <*> unlocked" came',
        ),
    ],
    ids=["new", "number", "state", "rate", "silence", "order"],
)
def test_says_what_is_wrong(logs, words):
    assert words in alarms(PLAIN, logs)[0].summary


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (STEPS[:3], 'J100 fell silent with no "INFO'),
        (STEPS[:2] + STEPS[1:], 'J100 has 3 of "INFO copy made", not at most 2'),
        (STEPS[:1] + STEPS[2:], 'J100 has 1 of "INFO copy made", not at least 2'),
        (STEPS[:3] + STEPS[:2:-1], 'J100 has a line before any "INFO verified": "INFO archived"'),
        ([*STEPS[:3], "INFO disk swapped", *STEPS[3:]], "J100 has a message never seen"),
    ],
)
def test_a_key_is_judged_when_it_falls_silent(odd, words):
    logs = jobs(1, 660, odd)
    (event,) = alarms(KEYED, logs)
    assert event.keys == ("J100",) and words in event.summary
    assert timedelta(0) < event.start - logs.filter(job="J100")["time"][-1] < timedelta(seconds=40)


def test_keys_that_may_rest_for_long_are_named_at_the_end_or_judged_sooner():
    def with_late_ends(logs):
        ends = logs.filter(STEPS[-1] == MESSAGE, SECOND < 1500)
        late = ends.with_columns(pl.col("time") + timedelta(seconds=900), message=pl.lit("INFO cleared away"))
        return pl.concat([logs, late]).sort("time", maintain_order=True)

    def judged(setting):
        case = Case(KEYED.train, KEYED.test, KEYED.config + setting, with_late_ends(jobs(0, 3000)))
        return case.model.detect(case.test, jobs(1, 660, [*STEPS[:3], "INFO disk swapped", *STEPS[3:]]))

    assert any("1 would alarm: J100" in notice for notice in judged("").notices)
    assert [key for event in judged('\ndetectors.x.patience = "1min"').alarms for key in event.keys] == ["J100"]


def test_a_log_from_another_time_than_the_data_is_refused():
    logs = station(0, 3000).with_columns(pl.col("time") + timedelta(days=365))
    with pytest.raises(InputError, match="no reading then"):
        _ = Case(PLAIN.train, PLAIN.test, PLAIN.config, logs).model


@pytest.mark.parametrize(
    ("usual", "odd", "fine"),
    [
        (["200", "404"], "301", "404"),
        (["40,5", "41,25", "39,8"], "55,0", "40,9"),
        (["990", "1,010", "1,002"], "2,000", "1,001"),
    ],
    ids=["codes", "decimal commas", "thousands"],
)
def test_numbers_as_logs_write_them(usual, odd, fine):
    def logs(seed, seconds, words):
        return logged(seed, [(at, f"INFO|reply|{words(at)}|sent", None) for at in range(0, seconds, 5)])

    case = Case(PLAIN.train, PLAIN.test, PLAIN.config, logs(0, 3000, lambda at: usual[at % len(usual)]))
    (event,) = alarms(case, logs(1, 600, lambda at: odd if at == 300 else fine))
    assert f"has {odd} where" in event.summary


def test_evaluate_takes_labels_by_key_as_they_are_written(command, tmp_path):
    for name, logs in ("train", KEYED.train_logs), ("test", KEYED.test_logs):
        logs.select("time", "message", job=pl.col("job").str.replace("J", "00")).write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "plant.toml").write_text(KEYED.config)
    (tmp_path / "labels.csv").write_text("job,label\n00100,1\n00104,0\n00108,1\n")
    command("fit", "--log", tmp_path / "train.csv", "--config", tmp_path / "plant.toml", "-o", tmp_path / "model")
    ran = command("evaluate", tmp_path / "model", "--log", tmp_path / "test.csv", "--labels", tmp_path / "labels.csv")
    assert "1 of 2 abnormal keys, and alarmed on 0 normal keys" in ran.out


def test_keys_that_began_before_the_log_are_not_faulty():
    assert not KEYED.model.detect(KEYED.test[50:], jobs(1, 660).filter(SECOND >= 50)).alarms


def test_where_new_messages_are_routine_only_grave_ones_alarm():
    def chatter(first):
        return [
            (n * 37 % 3000, "INFO " + " ".join(chr(97 + n // 9) * 2 + chr(97 + n % 9) + end for end in "xyz"))
            for n in range(first, first + 60)
        ]

    known = (9, "FATAL cannot load the program image: no such file")
    model = Case(PLAIN.train, PLAIN.test, PLAIN.config, station(0, 3000, known, *chatter(0))).model
    mild = [(100, "ERROR odd packet"), (200, "FATAL cannot load the program image: denied"), *chatter(60)[:20]]
    (event,) = model.detect(PLAIN.test, station(1, 600, *mild, (400, "FATAL kernel panic"))).alarms
    assert "kernel panic" in event.summary


def test_without_a_log_it_abstains():
    assert PLAIN.model.detect(PLAIN.test).scores["score"].is_nan().all()
