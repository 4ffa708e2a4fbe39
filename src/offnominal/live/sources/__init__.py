"""Where live readings come from."""

from pathlib import Path

from offnominal.errors import InputError, import_extra
from offnominal.live.sources.files import Files
from offnominal.live.sources.protocol import Setting, Source
from offnominal.live.sources.replay import Replay


def open_source(address: str, setting: Setting, replay: float | None = None) -> Source:
    scheme, is_url, _ = address.lower().partition("://")
    if not is_url:
        files = Files(Path(address), setting)
        return files if replay is None else Replay(files, replay, setting)
    if replay is not None:
        raise InputError("--replay plays a file or a folder, not a server.")
    if scheme in ("mqtt", "mqtts"):
        return import_extra("offnominal.live.sources.mqtt", "live").Mqtt(address, setting)
    if scheme == "opc.tcp":
        return import_extra("offnominal.live.sources.opcua", "live").OpcUa(address, setting)
    raise InputError("A source is a file, a folder, or an address that starts with opc.tcp://, mqtt:// or mqtts://.")
