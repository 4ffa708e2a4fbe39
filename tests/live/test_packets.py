import socket

import pytest
from paho.mqtt import client as mqtt

from offnominal.live.sources import packets
from offnominal.live.sources.packets import Line
from tests.live.rig import until


@pytest.fixture
def pair():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.settimeout(180)
        yield Line(ours), theirs


@pytest.mark.parametrize("read_bytes", [1, 7, 1 << 16])
def test_messages_that_paho_wrote_are_read_however_the_bytes_are_cut(monkeypatch, read_bytes):
    monkeypatch.setattr(packets, "_READ_BYTES", read_bytes)
    sent = [("a/é", b"x" * size, size % 2 == 1) for size in (0, 1, 121, 122, 123, 16_377, 16_380)]
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.connect(*server.getsockname())
        numbers = [client.publish(topic, body, int(len(body) > 1), kept).mid for topic, body, kept in sent]
        with server.accept()[0] as connection, client.socket() as sender:
            line, got = Line(connection), []
            while len(got) < len(sent):
                assert line.receive(180, got)
            assert [message[:3] for message in got] == sent
            line.acknowledge(got)
            sender.setblocking(True)
            assert sender.recv(100) == b"".join(b"\x40\x02" + number.to_bytes(2) for number in numbers[2:])


@pytest.mark.parametrize(("code", "subscribed"), [(1, True), (0x80, False)])
def test_the_answer_to_a_subscription(pair, code, subscribed):
    line, broker = pair
    broker.sendall(bytes([0x90, 3, 0, 1, code]))
    assert line.receive(180, []) and line.subscribed is subscribed


@pytest.mark.parametrize("content", [b"", b"\x30\xff\xff\xff\xff\x01", b"\x32\x03\x00\x09a"])
def test_a_closed_or_garbled_connection_is_an_error(pair, content):
    line, broker = pair
    broker.sendall(content) if content else broker.close()
    with pytest.raises(ConnectionError):
        line.receive(180, [])


def test_a_quiet_broker_is_pinged_and_a_dead_one_is_given_up(pair, monkeypatch):
    line, broker = pair
    monkeypatch.setattr(packets, "KEEPALIVE_SECONDS", 0.05)
    with pytest.raises(TimeoutError):
        until(lambda: line.receive(0, []))
    assert broker.recv(2) == b"\xc0\x00"
