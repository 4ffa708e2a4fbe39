"""What a subscriber reads and sends on an MQTT 3.1.1 connection that paho has opened.

paho makes several system calls for each message and each acknowledgement: half a core at 20,000 a second.
"""

import select
import socket
import ssl
import time
from collections.abc import Iterable

KEEPALIVE_SECONDS = 30
_PUBLISH, _SUBACK = 3, 9
_PUBACK, _PINGREQ, _REFUSED = b"\x40\x02", b"\xc0\x00", 0x80
_READ_BYTES = 1 << 16  # more than a TLS record, so none is left half read where `select` cannot see it

Message = tuple[str, bytearray, bool, bytearray]  # topic, payload, whether retained, and its id (empty at QoS 0)


class Line:
    """Every method raises OSError once the connection is no more."""

    def __init__(self, connection: socket.socket) -> None:
        self.subscribed: bool | None = None  # until the broker has answered
        self._connection, self._buffer = connection, bytearray()
        self._heard_at = self._pinged_at = time.monotonic()

    def receive(self, timeout: float, into: list[Message]) -> bool:
        """Add the messages that are whole after one read. Returns whether anything came."""
        if time.monotonic() - self._pinged_at > KEEPALIVE_SECONDS / 2:
            self._pinged_at = time.monotonic()
            self._send(_PINGREQ)
        if not select.select([self._connection], [], [], timeout)[0]:
            if time.monotonic() - self._heard_at > 1.5 * KEEPALIVE_SECONDS:
                raise TimeoutError
            return False
        try:
            content = self._connection.recv(_READ_BYTES)
        except BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError:
            return False
        if not content:
            raise ConnectionResetError
        self._heard_at = time.monotonic()
        self._buffer += content
        del self._buffer[: self._split(into)]
        return True

    def acknowledge(self, messages: Iterable[Message]) -> None:
        if content := b"".join([_PUBACK + number for _, _, _, number in messages if number]):
            self._send(content)

    def close(self) -> None:
        self._connection.close()

    def _send(self, content: bytes) -> None:
        self._connection.settimeout(10)
        self._connection.sendall(content)
        self._connection.setblocking(False)

    def _split(self, into: list[Message]) -> int:
        """Returns how many bytes the whole packets took."""
        buffer, start, size = self._buffer, 0, len(self._buffer)
        while start + 1 < size:
            flags, length, body = buffer[start], 0, start + 1
            for shift in (0, 7, 14, 21):  # seven bits in each byte, and the eighth says that another follows
                if body == size:
                    return start
                digit, body = buffer[body], body + 1
                length |= (digit & 127) << shift
                if digit < 128:
                    break
            else:
                raise ConnectionAbortedError
            if (end := body + length) > size:
                break
            if flags >> 4 == _PUBLISH:
                topic_end = body + 2 + int.from_bytes(buffer[body : body + 2])
                payload = topic_end + (2 if flags & 6 else 0)
                if payload > end:
                    raise ConnectionAbortedError
                topic = buffer[body + 2 : topic_end].decode(errors="replace")
                into.append((topic, buffer[payload:end], flags & 1 == 1, buffer[topic_end:payload]))
            elif flags >> 4 == _SUBACK:
                self.subscribed = buffer[end - 1] != _REFUSED
            start = end
        return start
