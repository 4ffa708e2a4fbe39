import json
import random
import subprocess

import pytest

from offnominal.errors import InputError
from offnominal.live.readings import Collector
from offnominal.live.sources.payloads import Payloads
from offnominal.live.sources.protocol import Address, Security, Setting
from tests.live.certificates import certificate
from tests.live.rig import Broker, gist, json_rows, scored, topic_per_tag, until, watching


@pytest.mark.parametrize("messages", [json_rows, topic_per_tag])
def test_mqtt_gives_what_detect_gives(plan, broker, data, expected, messages):
    with watching(plan(broker.url, wait=2)) as service:
        until(lambda: service.source.connected)
        broker.publish(messages(data))
        assert gist(scored(service, data.height)) == expected


def test_disorder_repeats_and_bad_payloads_change_nothing_and_are_counted(plan, broker, data, expected):
    messages = json_rows(data)
    for row in random.Random(0).sample(range(0, 1190, 10), 20):
        messages[row], messages[row + 1] = messages[row + 1], messages[row]
    bad = [b"\xff\xfe", "{", "[" * 100_000, '{"time": "soon", "level": 1}', '{"time": 1e999, "flow": 1}']
    wild = json.dumps({"time": "2099-03-01 00:00:00", "level": 1})
    messages[505:505] = [messages[504], *(("plant/rows", payload) for payload in [*bad, wild])]
    with watching(plan(broker.url, wait=2)) as service:
        until(lambda: service.source.connected)
        broker.publish(messages)
        assert gist(scored(service, data.height)) == expected
        counts = service.watcher.intake.counts
        assert [counts[name] for name in ("out_of_order", "repeated", "unreadable", "ahead")] == [80, 4, 5, 1]


def test_restarts_of_the_broker_and_of_the_monitor_lose_nothing(plan, once, data, expected, tmp_path):
    broker = Broker(tmp_path)
    with watching(plan(broker.url)) as service:
        until(lambda: "cannot connect" in service.source.problem)
        with broker:
            until(lambda: service.source.connected)
            broker.publish(json_rows(data[:250]))
        until(lambda: not service.source.connected)
        with broker:
            broker.publish(json_rows(data[250:600]))
            scored(service, 600)
    with broker:
        broker.publish(json_rows(data[600:]))
        document = until(lambda: (found := once(broker.url))["rows"] == data.height and found)
    assert gist(document["events"]) == expected


@pytest.mark.filterwarnings("ignore:unclosed <ssl")  # paho leaves the socket of a failed handshake to the collector
def test_tls_with_a_password_from_a_file_that_reaches_no_log(plan, data, tmp_path, monkeypatch, caplog):
    (public, private), (stranger, _) = certificate(tmp_path, "broker"), certificate(tmp_path, "stranger")
    broker = Broker(tmp_path, f"certfile {public}", f"keyfile {private}", f"password_file {tmp_path}/users")
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "ann", "hunter2"], check=True)
    monkeypatch.setenv("OFFNOMINAL_PASSWORD_FILE", str(tmp_path / "secret"))
    url = broker.url.replace("mqtt://", "mqtts://ann@")
    caplog.set_level("DEBUG")

    def sign_in(client):
        client.tls_set(str(public))
        client.username_pw_set("ann", "hunter2")

    with broker:
        for password, authority, words in (("hunter3", public, "refused"), ("hunter2", stranger, "CERTIFICATE")):
            (tmp_path / "secret").write_text(password + "\n")
            with watching(plan(url, security=Security(ca=authority))) as service:
                assert words in until(lambda: service.source.problem) and not service.source.connected
        with watching(plan(url, security=Security(ca=public))) as service:
            until(lambda: service.source.connected)
            broker.publish(json_rows(data[:20]), sign_in)
            scored(service, 20)
    assert "hunter" not in caplog.text and b"hunter" not in (tmp_path / "state" / "monitor.sqlite").read_bytes()


def test_topics_without_the_tags_or_with_them_twice_are_reported(plan, broker):
    with watching(plan(broker.url)) as service:
        until(lambda: service.source.connected)
        broker.publish([("plant/a/depth", "4")])
        assert "'plant/a/depth' names none of the model's tags" in until(lambda: service.source.problem)
        broker.publish([("plant/a/level", "4"), ("plant/b/level", "5")])
        until(lambda: "level comes on both 'plant/a/level' and 'plant/b/level'" in service.source.problem)


def test_a_password_does_not_leave_the_machine_unprotected_unless_asked(monkeypatch):
    monkeypatch.setenv("OFFNOMINAL_PASSWORD", "hunter2")
    address = Address("mqtt://ann@broker.invalid/x", 1883, [])  # only parsed
    with pytest.raises(InputError, match="unprotected"):
        address.guard_password(False, Security(), "Use mqtts://")
    address.guard_password(False, Security(plain_password=True), "")


@pytest.mark.parametrize(
    ("topic", "payload", "reading"),
    [
        ("x", {"timestamp": "2024-03-01T00:00:01Z", "level": 4, "other": 1, "flow": None}, 4.0),
        ("x", [{"ts": 1709251201000, "values": {"level": True}}], 1.0),
        ("x", {"Time": 1709251201, "tag": "level", "value": "open"}, "open"),
        ("x", {"time": 1709251201, "LEVEL": {"value": 4, "quality": "Bad"}}, "nan"),
        ("x", {"timestamp": 1, "values": [{"id": "Level", "v": 4, "q": True, "t": 1709251201000}, {"id": "z"}]}, 4.0),
        ("site/Level", {"time": 1709251201, "id": 7, "value": 4}, 4.0),
        ("site/level", {"time": "1709251201", "value": 4, "quality": "Good"}, 4.0),
        ("site/level", {"time": 1709251201.0, "value": 4, "quality": "Bad_Sensor"}, "nan"),
        ("site/level", {"time": 1709251201_000_000_000, "value": [1]}, "nan"),
    ],
)
def test_payload_forms(model, topic, payload, reading):
    setting, into = Setting(model.knowledge.layout.but(zone="UTC"), model.knowledge.options, None), Collector()
    Payloads(setting).read(topic, json.dumps(payload).encode(), into)
    ((time, tag, value, text),) = into.frame().rows()
    assert (time, tag, str(text or value)) == (1709251201_000_000, "level", str(reading))


def test_a_session_that_the_broker_lost_is_a_gap(plan, data, tmp_path):
    broker = Broker(tmp_path)
    with watching(plan(broker.url)) as service:
        for rows in (data[:50], data[80:100]):
            with broker:
                until(lambda: service.source.connected)
                broker.publish(json_rows(rows))
                until(lambda: service.store.fact("progress")["frontier"] == rows["time"].to_physical()[-1])  # noqa: B023
            until(lambda: not service.source.connected)
            (tmp_path / "mosquitto.db").unlink()
        (gap,) = (alarm for alarm in service.watcher.alarms.select() if "were missed" in alarm["summary"])
    assert [gap["start"], gap["end"]] == [data["time"][row].isoformat() for row in (50, 79)]
