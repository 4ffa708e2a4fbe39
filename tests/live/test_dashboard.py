import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import offnominal
from offnominal.errors import InputError
from offnominal.live.dashboard import listen
from tests.browser import opened
from tests.live.rig import scored, until, watching
from tests.report.plant import plant

ODD = "</script><b>"


def confirm(page, **fields):
    for name, text in fields.items():
        page.fill(f"dialog [name={name}]", text)
    page.click("dialog button:text('Confirm')")
    page.wait_for_selector("dialog", state="hidden")


def test_an_operator_sees_acknowledges_marks_and_shelves(plan, data, tmp_path):
    offnominal.fit(plant(3000).rename({"flow": ODD})).save(tmp_path / "odd.model")
    data.rename({"flow": ODD}).write_csv(tmp_path / "live.csv")
    with watching(plan(tmp_path / "live.csv", model=tmp_path / "odd.model")) as service:
        scored(service, data.height)
        with opened(service.url) as page:
            page.wait_for_selector("#event-2 .annotation-text")
            assert page.locator("header.alarm h1").text_content().startswith(f"1 active alarm: {ODD}")
            assert ODD in page.locator("#event-2 .annotation-text").all_text_contents()
            assert page.locator("main b").all_text_contents() == ["offnominal"]
            page.click("#event-2 [name=acknowledge]")
            confirm(page, who="Ann", why="on my way")
            page.wait_for_selector("header.warning")
            page.wait_for_selector("#event-2 .trail :text('on my way')")
            page.click("#event-1 summary")
            page.click("#event-1 [name=normal]")
            confirm(page)
            page.click("#event-2 [name=shelve]")
            confirm(page, why="meter replaced", duration="2h")
            page.wait_for_selector("header.plain")
            assert page.locator("#shelves td").first.text_content() == ODD
            page.click("#shelves button")
            confirm(page)
            page.wait_for_selector("header.warning")
        trail = [(one["action"], one["who"]) for one in service.watcher.alarms.messages("") if one["who"]]
        assert trail == [("acknowledged", "Ann"), ("marked", "Ann"), ("shelved", "Ann"), ("unshelved", "Ann")]
        assert service.watcher.alarms.get(1)["mark"] == "normal"


def test_metrics_health_and_bad_actions(plan, data, export):
    with watching(plan(export)) as service, httpx.Client(base_url=service.url, timeout=120) as client:
        scored(service, data.height)
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
        assert samples["offnominal_rows_total",] == data.height and samples["offnominal_alarms", "active"] == 1
        assert samples["offnominal_score",] > 1 and client.get("/healthz").status_code == 200
        shelf = {"who": "Ann", "why": "x", "tag": "flow", "duration": "1h"}
        for wrong in ({"tag": "flo"}, {"duration": "1y"}, {"duration": "x"}, {"why": " "}, {"who": None}):
            assert client.post("/api/shelve", json=shelf | wrong).status_code == 400
        assert client.post("/api/alarms/9/acknowledge", json=shelf).json() == {"error": "There is no alarm 9."}
        assert client.post("/api/incidents/2/acknowledge", json=shelf).status_code == 204
        assert [event["state"] for event in client.get("/api/events").json()["events"]] == ["returned", "acknowledged"]
        export.unlink()
        until(lambda: client.get("/healthz").status_code == 503)


def test_another_site_can_neither_read_nor_act(plan, data, export):
    with watching(plan(export)) as service, httpx.Client(base_url=service.url, timeout=120) as client:
        scored(service, data.height)
        for headers in ({"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.invalid"}):
            assert client.get("/api/state", headers=headers).status_code == 403
            assert client.post("/api/alarms/2/acknowledge", json={"who": "x"}, headers=headers).status_code == 403
        form = client.post("/api/alarms/2/acknowledge", content='{"who": "x"}', headers={"Content-Type": "text/plain"})
        assert form.status_code == 415 and service.watcher.alarms.get(2)["state"] == "active"
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]


def test_a_token_guards_all_that_tells_of_the_plant(plan, export):
    with pytest.raises(InputError, match="needs a token"):
        listen("0.0.0.0", 0, "short")  # refused before anything is bound
    with watching(plan(export), "s3cret") as service, httpx.Client(base_url=service.url, timeout=120) as client:
        for path in ("/api/state", "/api/audit", "/metrics"):
            assert client.get(path, headers={"Authorization": "Bearer guess"}).status_code == 401
            assert client.get(path, headers={"Authorization": "Bearer s3cret"}).status_code == 200
        assert list(client.get("/healthz").json()) == ["status"]
