"""The `log` detector: everything that is watched in a log, as one body of evidence."""

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field

from offnominal.arrays import Array
from offnominal.data.block import Block, Quality
from offnominal.data.logs import LogLayout
from offnominal.detectors.log.groups import Groups
from offnominal.detectors.log.order import Order
from offnominal.detectors.log.rhythm import BURST, LULL, SILENCE, Rhythm
from offnominal.detectors.log.slots import Slots
from offnominal.detectors.log.templates import NEW, Finding, Templates, with_shapes
from offnominal.detectors.protocol import HIGH, Detector, Evidence, Fitted, Note, Settings, State, held_out
from offnominal.detectors.strongest import CEILING, EDGE, NEVER_SEEN, WORTH_A_NOTE, keep_strongest
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.words import count, duration, listing, parse_duration

MOST_NAMED = 60  # the commonest templates are subjects of their own
_SHARED = ("rare log messages", "new log messages", "all log messages")
_RHYTHM = {BURST: "far more often than in training", LULL: "far less often than in training"}
_NONE = np.zeros(0, np.int64)


class LogSettings(LogLayout, Settings):
    patience: str | None = Field(
        default=None,
        description="The longest silence, such as 10min, before a key with a new or misplaced line is judged.",
    )


class Log(Detector):
    settings_type = LogSettings

    templates: Templates
    slots: Slots
    rhythm: Rhythm
    order: Order
    groups: Groups | None
    novelty: float  # the evidence of a new message that is not grave

    @classmethod
    def fit(cls, settings: LogSettings, training: Training) -> Fitted:
        lines = training.rows.lines
        if lines is None or lines.is_empty():
            raise InputError("There are no log lines in the training time. Give a log with --log FILE (logs=).")
        if settings.group_by and not lines["key"].count():
            raise InputError(f'group_by: no line in training has a key that matches "{settings.group_by}".')
        if training.schema.tags and not (training.rows.quality[_rows(lines)] <= Quality.HELD).any():
            first, last = lines["time"][0], lines["time"][-1]
            raise InputError(
                f"The log runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}, and the data has no reading then. "
                "Give both for the same period. A log with no year takes it from the date of its file."
            )
        patience = parse_duration(settings.patience) if settings.patience else None
        training = replace(training, rows=training.rows._replace(lines=with_shapes(lines)))
        whole = cls._learn(training, patience)
        raw = held_out(training, lambda fold: cls._learn(training.without(fold), patience))
        remarks = [f"Found {count(len(whole.templates.texts), 'kind')} of message in {count(len(lines), 'line')}."]
        if whole.novelty < NEVER_SEEN:
            remarks.append("New messages are routine in this log, so only those at its worst level raise an alarm.")
        if whole.groups:
            remarks.append(f"A key is judged after at most {duration(whole.groups.waits.max())} of silence.")
        # Evidence from lines is rare and brief, so a quantile of the rows would not show how high it goes.
        floor = max(EDGE, raw[raw <= CEILING].max(initial=0) / 2)
        return Fitted(whole, raw, remarks, floor, ceiling=CEILING)

    @classmethod
    def _learn(cls, training: Training, patience: int | None) -> Self:
        blocks = [(block.time, block.lines) for block in training.stretches() if block.lines is not None]
        templates = Templates.mine(pl.concat(lines["shape"] for _, lines in blocks))
        blocks = [(time, _matched(lines, templates)) for time, lines in blocks]
        every = pl.concat(lines for _, lines in blocks)
        named = min(len(templates.texts), MOST_NAMED)
        counted = [(len(time), _rows(lines), _owners(lines["template"].to_numpy(), named)) for time, lines in blocks]
        unkeyed = [lines.filter(pl.col("key").is_null())["template"].to_numpy() for _, lines in blocks]
        ends = [(int(time[-1]), lines) for time, lines in blocks]
        keyed = every["key"].count()
        late = len(templates.texts) - every["template"].head(len(every) // 2).n_unique()
        return cls(
            subjects=(*(f'"{text}"' for text in templates.texts[:named]), *_SHARED),
            templates=templates,
            slots=Slots.learn(templates, every),
            rhythm=Rhythm.learn(counted, named + len(_SHARED)),
            order=Order.learn(unkeyed, named),
            groups=Groups.learn(ends, len(templates.texts), training.schema.step, patience) if keyed else None,
            novelty=NEVER_SEEN if late <= min(len(every) / 1000, 2 + len(templates.texts) / 20) else EDGE,
        )

    def start(self) -> State:
        state = {"rhythm": self.rhythm.start(), "order": self.order.start()}
        return state | (self.groups.start() if self.groups else {})

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        if block.lines is None:
            evidence.raw[:], evidence.parts[:], evidence.bands[:] = np.nan, 0, np.nan
            return
        named, rows, owners, keyed, findings = len(self.subjects) - len(_SHARED), _NONE, _NONE, [], []
        if len(block.lines):
            lines = _matched(with_shapes(block.lines), self.templates)
            rows, owners = _rows(lines), _owners(lines["template"].to_numpy(), named)
            findings = [*self._in_lines(lines), *self._in_order(state, lines)]
            if self.groups:
                with_key = lines.filter(lines["key"].is_not_null())
                keyed = with_key.select("row", pl.col("time").to_physical(), "key", "template", "text").rows()
        if self.groups:
            findings += self.groups.judge(state, block.time, keyed, self.templates, self.novelty)
        worst = self.rhythm.judge(state["rhythm"], rows, owners, evidence)
        if self.novelty == NEVER_SEEN:
            evidence.bands[:, named + 1, HIGH] = 0
        notes, rhythm_notes = [], []
        for row in np.flatnonzero(evidence.parts.max(axis=1) > WORTH_A_NOTE).tolist():
            subject, cause = worst[row].tolist()
            first, stop = np.searchsorted(rows, [row, row + 1])
            own = [line for line in range(first, stop) if subject in (owners[line], len(self.subjects) - 1)]
            rhythm_notes.append(self._rhythm_note(row, subject, cause, block.lines["text"][own[0]] if own else ""))
        for finding, subject in zip(
            findings, _owners(np.array([found.template for found in findings]), named).tolist()
        ):
            evidence.parts[finding.row, subject] = max(evidence.parts[finding.row, subject], finding.raw)
            if finding.raw > WORTH_A_NOTE:
                notes.append(
                    Note(finding.row, f'{finding.why}: "{finding.quote}"', self.subjects[subject], finding.key)
                )
        evidence.notes.extend(
            sorted(sorted(notes, key=lambda note: note.key or "") + rhythm_notes, key=attrgetter("row"))
        )
        keep_strongest(evidence.parts, evidence.raw)

    def unfinished(self, state: State) -> list[str]:
        waiting, odd = self.groups.waiting(state) if self.groups else (0, [])
        notices = [f"Not judged, for the log ends before they fall silent: {count(waiting, 'key')}."] * bool(waiting)
        hint = 'To hear of such keys sooner, set patience = "10min" for the log detector.'
        return notices + [f"Of those, {len(odd):,} would alarm: {listing(odd)}. {hint}"] * bool(odd)

    def subjects_of(self, texts: pl.Series) -> Array:
        """For each line, the place in `subjects` of what it is blamed under."""
        templates = _matched(with_shapes(texts.to_frame("text")), self.templates)["template"].to_numpy()
        return _owners(templates, len(self.subjects) - len(_SHARED))

    def _in_lines(self, lines: pl.DataFrame) -> Iterator[Finding]:
        """What is wrong with single lines. A new message that is not grave waits for its key, if it has one."""
        for row, key, text, shape in lines.filter(lines["template"] == NEW)["row", "key", "text", "shape"].rows():
            grave = self.templates.is_grave(shape)
            if grave or key is None or not self.groups:
                raw = NEVER_SEEN if grave else self.novelty
                yield Finding(row, NEW, raw, "A message never seen in training", text, key)
        for line, raw, why in self.slots.surprises(lines["template"].to_list(), lines["words"].to_list()):
            own = lines.row(line, named=True)
            yield Finding(own["row"], own["template"], raw, why, own["text"], own["key"])

    def _in_order(self, state: State, lines: pl.DataFrame) -> Iterator[Finding]:
        lines = lines.filter(lines["key"].is_null())
        for line, lacking in self.order.breaches(state["order"], lines["template"].to_list()):
            own, why = lines.row(line, named=True), f'No "{self.templates.texts[lacking]}" came before'
            yield Finding(own["row"], own["template"], NEVER_SEEN, why, own["text"])

    def _rhythm_note(self, row: int, subject: int, cause: int, quote: str) -> Note:
        name = self.subjects[subject]
        lines = f"Lines like {name}" if name not in _SHARED else name.removeprefix("all ").capitalize()
        text = f"{lines} have fallen silent" if cause == SILENCE else f"{lines} come {_RHYTHM[cause]}"
        return Note(row, f'{text}: "{quote}"' if quote else text, name)


def _matched(lines: pl.DataFrame, templates: Templates) -> pl.DataFrame:
    shapes = lines["shape"].unique()
    found = pl.Series(list(map(templates.match, shapes.to_list())), dtype=pl.Int64)
    return lines.with_columns(template=lines["shape"].replace_strict(shapes, found, return_dtype=pl.Int64))


def _rows(lines: pl.DataFrame) -> Array:
    return lines["row"].to_numpy().astype(np.int64)


def _owners(templates: Array, named: int) -> Array:
    """The subject of each template."""
    return np.where(templates == NEW, named + 1, np.minimum(templates, named)).astype(np.int64)
