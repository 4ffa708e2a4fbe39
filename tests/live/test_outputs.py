import json

import httpx

from offnominal.live.outputs import JsonLines
from tests.live.rig import Program, webhook


def test_a_webhook_that_was_down_gets_everything_once_in_order(once, export, monkeypatch, caplog):
    with webhook() as receiver:
        monkeypatch.setenv("OFFNOMINAL_WEBHOOK", receiver.url + "/hunter2")
        monkeypatch.setenv("OFFNOMINAL_WEBHOOK_TOKEN", "hunter3")
        receiver.down = True
        document = once(export)
        assert "answered 503" in document["notices"][0] and "hunter" not in caplog.text + json.dumps(document)
        receiver.down = False
        assert once(export)["notices"] == once(export)["notices"] == []
    assert [(body["alarm"]["id"], body["action"]) for _, body in receiver.got] == [
        (1, "raised"),
        (1, "returned"),
        (2, "raised"),
    ]
    for headers, body in receiver.got:
        assert (headers["Idempotency-Key"], headers["Authorization"]) == (body["id"], "Bearer hunter3")


def test_alertmanager_holds_the_open_alarm_also_after_its_own_restart(once, export, tmp_path):
    (tmp_path / "config.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    manager = Program("prometheus-alertmanager")
    url = f"http://127.0.0.1:{manager.port}"
    manager.arguments = [f"--config.file={tmp_path}/config.yml", f"--storage.path={tmp_path}/manager"]
    manager.arguments += [f"--web.listen-address=127.0.0.1:{manager.port}", "--cluster.listen-address="]
    for _ in range(2):
        with manager:
            events = once(export, "--alertmanager", url)["events"]
            (alert,) = httpx.get(f"{url}/api/v2/alerts", timeout=120).json()
        assert alert["labels"]["alarm"] == "2" and alert["annotations"]["summary"] == events[1]["summary"]


def test_a_json_line_is_neither_doubled_nor_left_torn(tmp_path):
    output = JsonLines(path := tmp_path / "lines")
    for message in ({"id": 1}, {"id": 1}, {"id": 2}):
        output.send(message)
    path.write_bytes(path.read_bytes()[:-4])
    output.send({"id": 2})
    assert path.read_text() == '{"id": 1}\n{"id": 2}\n'
