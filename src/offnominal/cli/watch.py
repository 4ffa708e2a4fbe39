import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from offnominal.cli.options import AsJson, ConfigFile, FailOnAlarm, Group, ModelFile, keep_inputs, with_groups
from offnominal.cli.output import tell
from offnominal.errors import InputError, import_extra
from offnominal.words import SECOND, count, parse_duration
lazy from offnominal.live.history import Retention
lazy from offnominal.live.running import run_once, run_with_dashboard
lazy from offnominal.live.service import Plan
lazy from offnominal.live.sources.protocol import Security
lazy from offnominal.live.watcher import Policy

_MOST_LINES = 25


@with_groups
def watch(
    model: ModelFile,
    *,
    source: Annotated[
        str, Option("--source", metavar="SOURCE", help="A file, a folder, opc.tcp://HOST, or mqtt[s]://HOST/TOPIC.")
    ],
    state: Annotated[Path, Option(metavar="DIR", help="The folder that keeps alarms, history and progress.")],
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The dashboard's port; 0 takes any.")] = 8750,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The dashboard's address. Any but loopback needs OFFNOMINAL_TOKEN.")
    ] = "127.0.0.1",
    once: Annotated[bool, Option("--once", help="Handle what is there and exit, with no dashboard.")] = False,
    as_json: AsJson = False,
    fail_on_alarm: FailOnAlarm = False,
    replay: Annotated[
        float | None, Option(metavar="SPEED", help="Play a file as if live, this many times faster.")
    ] = None,
    wait: Annotated[str, Option(metavar="DURATION", help="How long a reading waits for earlier ones.")] = "2s",
    silence: Annotated[
        str | None,
        Option(metavar="DURATION", help="Alarm after this long with no reading. The default suits the model."),
    ] = None,
    keep: Annotated[str, Option(metavar="DURATION", help="How long history and alarms are kept.")] = "90d",
    keep_mb: Annotated[int, Option(min=1, metavar="N", help="The size beyond which old history is dropped.")] = 1000,
    webhook: Annotated[
        str | None, Option(metavar="URL", help="POST each change here. Or set OFFNOMINAL_WEBHOOK.")
    ] = None,
    alertmanager: Annotated[
        str | None, Option(metavar="URL", help="Send alerts here. Or set OFFNOMINAL_ALERTMANAGER.")
    ] = None,
    jsonl: Annotated[Path | None, Option(metavar="FILE", help="Append each change to this file.")] = None,
    ca: Annotated[Path | None, Option(metavar="FILE", help="For mqtts, the authority to trust.")] = None,
    certificate: Annotated[Path | None, Option(metavar="FILE", help="This monitor's certificate.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="Its private key.")] = None,
    server_certificate: Annotated[
        Path | None, Option(metavar="FILE", help="For OPC UA, the only server certificate to accept.")
    ] = None,
    plain_password: Annotated[
        bool, Option("--plain-password", help="Let OFFNOMINAL_PASSWORD cross the network unprotected.")
    ] = False,
    config: ConfigFile = None,
    reading: Group,
) -> None:
    """Watch a running plant: a dashboard, alarms that outlast a restart, and outputs."""
    if (as_json or fail_on_alarm) and not once:
        raise InputError("--json and --fail-on-alarm need --once. For a stream of changes, give --jsonl FILE.")
    if replay is not None and not 0 < replay < math.inf:
        raise InputError("--replay is a speed above 0, such as 60 for a minute each second.")
    if jsonl and (Path(source) in (jsonl, jsonl.parent) or Path(source).resolve() == jsonl.resolve().parent):
        raise InputError(f"{jsonl} would be read as data. Give --jsonl a place outside of the source.")
    keep_inputs([jsonl] if jsonl else [], model, config)
    outputs = import_extra("offnominal.live.outputs", "live").configured(webhook, alertmanager, jsonl)

    retention = Retention(parse_duration(keep) / SECOND, keep_mb * 1_000_000)
    policy = Policy(parse_duration(wait) / SECOND, parse_duration(silence) / SECOND if silence else None, retention)
    security = Security(ca, certificate, key, server_certificate, plain_password)
    plan = Plan(model, source, state, config, replay, policy, security, reading, outputs)
    if not once:
        run_with_dashboard(plan, host, port)
        return

    document = run_once(plan)
    standing = [event for event in document["events"] if event["end"] is None]
    stored = count(len(document["events"]), "event")
    lines = [f"{count(document['rows'], 'row')} scored in all; {stored} stored, {len(standing)} open."]
    lines += [
        f"{event['id']:4}  {event['start']}  {event['state']:12}  {event['summary']}"
        for event in standing[:_MOST_LINES]
    ]
    tell([*lines, *document["notices"]], document, as_json)
    if fail_on_alarm and any(event["state"] == "active" for event in standing):
        raise typer.Exit(1)
