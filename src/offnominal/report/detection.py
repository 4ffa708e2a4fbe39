"""The report of a detection: the verdict, the score over time, the events, and what lay behind each."""

import html
from collections import defaultdict
from dataclasses import replace

import polars as pl

from offnominal.alarms.events import Event
from offnominal.pipeline.findings import Findings
from offnominal.pipeline.summary import summary_lines
from offnominal.report.details import event_figures, suspects_table
from offnominal.report.figures import anchor, score_figure
from offnominal.report.page import Cell, Figure, Quote, Section, Table, Tone, page
from offnominal.report.tree import tree_sections
from offnominal.words import count, duration, listing, number

MOST_LISTED, MOST_DETAILED = 1500, 500  # the worst events; the exports have all
_MOST_UNFOLDED = 10
_MAIN_SHARE = 0.25  # events are repeats if the suspects with this much of the blame are the same


def render(findings: Findings, plotly: str | None = None) -> str:
    """The whole page."""
    alarms, judged = findings.alarms, findings.scores["score"].is_not_nan().any()
    tone: Tone = "alarm" if alarms else "good" if judged and not findings.events else "warning"
    ranked = sorted(findings.events, key=lambda event: -event.peak)
    listed = sorted(ranked[:MOST_LISTED], key=lambda event: event.id)
    detailed = [event for event in ranked[:MOST_DETAILED] if event.suspects]
    linked = {event.id for event in detailed}

    sections = []
    if findings.scores.height:
        caption = "Above 1, the plant is further from its healthy behaviour than training can account for. "
        caption += "Drag to zoom, or click a marker to see its event." if alarms else "Drag to zoom."
        figure = score_figure(findings.scores, listed, findings.schema, findings.clock)
        sections.append(Section("Score over time", [replace(figure, caption=caption)]))
    if len(findings.clock.runs) > 1:
        sections.append(Section("Runs", [_runs_table(findings, linked)]))
    if listed:
        note = f"the worst {len(listed):,} of {len(ranked):,}; events.csv has all" if len(listed) < len(ranked) else ""
        sections.append(Section("Events", [_events_table(findings, listed, linked)], note))
    groups = _groups(alarms)
    if repeats := [group for group in groups if len(group) > 1]:
        sections.append(Section("Repeats", [_repeats_table(findings, repeats[:MOST_DETAILED], linked)]))
    if detailed:
        note = "worst first" if len(detailed) == len(alarms) else f"the worst {len(detailed)} of {len(alarms):,}"
        sections.append(Section("What happened", _cards(findings, groups, detailed), note))
    sections.append(_model_section(findings))
    facts, notices = _facts(findings), findings.notices
    return page(findings.name, findings.verdict, sections, tone=tone, facts=facts, notices=notices, plotly=plotly)


def notebook(findings: Findings) -> str:
    """The page in a frame of its own, where it can neither restyle nor read the notebook."""
    frame = 'sandbox="allow-scripts allow-downloads" style="width:100%;height:720px;border:0"'
    return f'<iframe title="offnominal report" {frame} srcdoc="{html.escape(render(findings))}"></iframe>'


def _facts(findings: Findings) -> list[tuple[str, str]]:
    scores, clock, step = findings.scores, findings.clock, findings.schema.step
    if scores.is_empty():
        return []
    if clock.runs:
        alarmed = sum(run["verdict"] == "alarm" for run in findings.run_verdicts())
        facts = [("Runs in alarm", f"{alarmed:,} of {len(clock.runs):,}")]
    else:
        period = f"{clock.text(scores['time'][0])} to {clock.text(scores['time'][-1])}"
        facts = [(f"Period ({clock.zone})" if clock.zone else "Period", period)]
    in_alarm = int(scores["alarm"].sum())
    facts.append(
        (
            "Time in alarm",
            f"{duration(in_alarm * step)} ({number(100 * in_alarm / scores.height)}%)" if in_alarm else "none",
        )
    )
    tallies = {
        "Standing": sum(event.standing and not event.end for event in findings.alarms),
        "Data events": len(findings.events) - len(findings.alarms),
    }
    facts += [(label, f"{tally:,}") for label, tally in tallies.items() if tally]
    if stopped := int(scores["stopped"].sum()):
        facts.append(("Stopped, not judged", duration(stopped * step)))
    return [*facts, ("Rows", f"{scores.height:,}, every {duration(step).removeprefix('1 ')}")]


def _groups(alarms: list[Event]) -> list[list[Event]]:
    """Repeats with the same main suspects: the worst group first, and in it the worst event."""
    groups: dict[frozenset[str], list[Event]] = defaultdict(list)
    for event in sorted(alarms, key=lambda event: -event.peak):
        groups[frozenset(_main_suspects(event))].append(event)
    return list(groups.values())


def _main_suspects(event: Event) -> list[str]:
    return [suspect.tag for rank, suspect in enumerate(event.suspects) if not rank or suspect.share >= _MAIN_SHARE]


def _length(findings: Findings, event: Event) -> int:
    end = event.end or (findings.scores["time"][-1] if findings.scores.height else event.start)
    return max(findings.clock.stamp(end) - findings.clock.stamp(event.start), 0) + findings.schema.step


def _start(findings: Findings, event: Event, linked: set[int]) -> Cell:
    link = anchor(event) if event.id in linked else ""
    return Cell(findings.clock.text(event.start), anchor=link)


def _status(event: Event) -> str:
    return event.kind if event.end else f"{event.kind}, {'standing' if event.standing else 'open'}"


def _events_table(findings: Findings, events: list[Event], linked: set[int]) -> Table:
    rows: list[list[Cell | str | float | None]] = [
        [
            event.id,
            _start(findings, event, linked),
            Cell(duration(length := _length(findings, event)), length),
            Cell(number(event.peak), round(event.peak, 3)) if event.suspects else None,
            Cell(_status(event), tone="warning" if event.kind == "data" else "plain" if event.end else "alarm"),
            event.summary[:300],
        ]
        for event in events
    ]
    return Table(["#", "Start", "Lasted", "Peak", "Kind", "Summary"], rows)


def _repeats_table(findings: Findings, groups: list[list[Event]], linked: set[int]) -> Table:
    rows: list[list[Cell | str | float | None]] = []
    for group in sorted(groups, key=len, reverse=True):
        in_order, total = sorted(group, key=lambda event: event.id), sum(_length(findings, event) for event in group)
        first, last = (_start(findings, event, linked) for event in (in_order[0], in_order[-1]))
        rows.append(
            [listing(_main_suspects(group[0])), len(group), Cell(duration(total), total), group[0].peak, first, last]
        )
    return Table(["Same suspects", "Events", "In all", "Peak", "First", "Last"], rows)


def _runs_table(findings: Findings, linked: set[int]) -> Table:
    peaks = dict(findings.scores.group_by("run").agg(pl.col("score").fill_nan(None).max()).iter_rows())
    firsts = {findings.clock.run(event.start)[0]: event for event in reversed(findings.alarms)}
    tones: dict[str, Tone] = {"alarm": "alarm", "normal": "plain", "not judged": "warning"}
    rows = []
    for run in findings.run_verdicts():
        row = [run["run"], Cell(run["verdict"], tone=tones[run["verdict"]]), peaks.get(run["run"]), run["alarms"]]
        if event := firsts.get(run["run"]):
            seconds = findings.clock.run(event.start)[1]
            row += [Cell(f"{seconds:.10g} s", seconds, anchor(event) * (event.id in linked)), event.summary[:300]]
        rows.append([*row, None, None][:6])
    return Table(["Run", "Verdict", "Peak", "Alarms", "First at", "First alarm"], rows)


def _cards(findings: Findings, groups: list[list[Event]], detailed: list[Event]) -> list[Section]:
    figures, wanted = event_figures(findings, detailed), {event.id for event in detailed}
    several, trees = len(findings.knowledge.ensemble.members) > 1, tree_sections(findings, detailed)

    def card(event: Event, folded: bool, repeats: list[Section]) -> Section:
        parts: list[str | Figure | Table | Quote | Section] = [figures[event.id]] if event.id in figures else []
        parts.append(suspects_table(event, several, 12 if len(detailed) <= 100 else 5))
        if event.keys:
            parts.append(f"About {listing(event.keys, 12)}.")
        if event.notes:
            parts.append(Quote("\n".join(event.notes)[: 1_000_000 // len(detailed)]))
        if event.id in trees:
            parts.append(trees[event.id])
        if repeats:
            parts.append(Section(f"{count(len(repeats), 'more event')} with the same suspects", repeats))
        note = f"{findings.clock.text(event.start)} · {duration(_length(findings, event))} · {_status(event)}"
        return Section(f"{event.id}. {event.summary[:300]}", parts, note, anchor(event), folded, "alarm")

    cards: list[Section] = []
    for worst, *others in (group for group in groups if group[0].id in wanted):
        repeats = [card(event, True, []) for event in sorted(others, key=lambda event: event.id) if event.id in wanted]
        cards.append(card(worst, len(cards) >= _MOST_UNFOLDED, repeats))
    return cards


def _model_section(findings: Findings) -> Section:
    return Section("The model", [Quote("\n".join(summary_lines(findings.knowledge)))], folded=True)
