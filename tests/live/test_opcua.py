import asyncio

import numpy as np
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole

from offnominal.live.sources.protocol import Security
from tests.live.certificates import certificate
from tests.live.rig import Opc, free_port, gist, scored, until, watching
from tests.report.plant import faulty


def test_opc_ua_gives_what_detect_gives_with_quality_and_a_restart_is_a_gap(plan, model, data):
    data, port = faulty(data, "heat", (500, 520), by=np.nan), free_port()
    with watching(plan(f"opc.tcp://127.0.0.1:{port}", wait=2)) as service:
        with Opc(model.tags, port) as server:
            until(lambda: service.source.drained)
            server.show(data[:700])
            before = scored(service, 700)
            assert gist(before) == gist(model.detect(data[:700]).as_json()["events"]) and before[1]["tags"] == ["heat"]
        until(lambda: not service.source.drained)
        with Opc(model.tags, port) as server:
            until(lambda: service.source.drained)
            server.show(data[800:])
            gap, fault = scored(service, 1100)[len(before) :]
    assert [gap["start"], gap["end"]] == [data["time"][row].isoformat() for row in (700, 799)]
    assert "gap" in gap["summary"] and fault["suspects"][0]["tag"] == "flow"


def test_a_pinned_certificate_a_user_and_names_that_are_missing_or_doubled(plan, data, tmp_path, monkeypatch):
    theirs, ours, stranger = (certificate(tmp_path, name) for name in ("server", "client", "stranger"))

    class Users:
        def get_user(self, _server, username=None, password=None, certificate=None):
            return User(UserRole.User) if (username, password) in (("ann", "hunter2"), (None, None)) else None

    opc = Opc(["LEVEL", "flow", "heat"])
    server = opc.plant.server
    server.iserver.set_user_manager(Users())
    server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    asyncio.run(server.load_certificate(theirs[0]))
    asyncio.run(server.load_private_key(theirs[1]))
    with opc:
        opc.call(server.nodes.objects.add_variable(2, "heat", 0.0))
        url = opc.plant.address.replace("//", "//ann@")
        for password, pinned in (("hunter3", theirs), ("hunter2", stranger)):
            monkeypatch.setenv("OFFNOMINAL_PASSWORD", password)
            with watching(plan(url, security=Security(None, *ours, pinned[0]))) as service:
                assert "cannot connect" in until(lambda: service.source.problem)
        security = Security(None, *ours, theirs[0])
        with watching(plan(url, security=security)) as service:
            problem = until(lambda: service.source.connected and service.source.problem)
            assert "no variable is named speed" in problem and "between variables named heat" in problem
        with watching(plan(opc.plant.address + "?root=Plant&login=certificate", security=security)) as service:
            until(lambda: service.source.drained)
            opc.show(data[:30].drop("speed").rename({"level": "LEVEL"}))
            scored(service, 30)
            assert next(service.watcher.history.rows())["level", "heat"].equals(data["level", "heat"][:30])
