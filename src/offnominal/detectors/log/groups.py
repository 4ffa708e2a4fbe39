"""Lines that share a key, judged together once the key falls silent.

A key's stage is the set of templates that it has shown, as the bits of a number. How long it must be silent depends on
its stage: a job that has only begun goes on within seconds, and one that waits to be cleared away may rest for hours.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, reduce
from operator import and_
from typing import Any, Self

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.detectors.log.order import LEAST_SUPPORT
from offnominal.detectors.log.templates import NEW, Finding, Templates
from offnominal.detectors.protocol import State
from offnominal.detectors.strongest import CEILING, EDGE, NEVER_SEEN
from offnominal.records import Record

MOST_OPEN_KEYS = 100_000  # beyond this the oldest is forgotten
_MOST_MILESTONES = 500
_QUOTED = 300  # characters kept of an open key's line
_DUE, _STAGE, _OPENED, _COUNTS, _LAST, _ODD = range(6)  # what is kept of an open key


def _members(stage: int) -> list[int]:
    return [template for template in range(stage.bit_length()) if stage >> template & 1]


def _at_fault(kept: list[Any]) -> bool:
    return bool(kept[_ODD]) and kept[_ODD][1] >= NEVER_SEEN


def _furthest(milestones: list[int]) -> Callable[[int], int]:
    """From a stage to the place of the first milestone that it has passed. They are sorted, largest first."""
    return lru_cache(10_000)(
        lambda stage: next(place for place, passed in enumerate(milestones) if not passed & ~stage)
    )


class Groups(Record):
    """Stages are kept in hexadecimal, since they outgrow a JSON number."""

    openers: tuple[int, ...]  # a key that begins with any other template began before the log did
    milestones: tuple[str, ...]  # the stages that many keys pass through
    waits: Array  # microseconds of silence that end a key, after each milestone
    patience: int | None  # the most that a key which is already at fault is waited for
    endings: tuple[str, ...]  # every stage that keys end at; none if new ones kept coming
    staples: str  # what every finished key has shown
    needs: tuple[str, ...]  # for each template, what always came before it
    counts: Array  # (templates, 3): the fewest lines in a finished key, the most, and whether that is a firm bound

    @classmethod
    def learn(cls, stretches: list[tuple[int, pl.DataFrame]], templates: int, step: int, patience: int | None) -> Self:
        """From each stretch's last time and its lines."""
        keys = [
            (end, times, kinds)
            for end, lines in stretches
            for _, times, kinds in lines.filter(pl.col("key").is_not_null() & (pl.col("template") != NEW))
            .group_by("key", maintain_order=True)
            .agg(pl.col("time").to_physical(), "template")
            .iter_rows()
        ]
        firsts = Counter(kinds[0] for _, _, kinds in keys[len(keys) // 2 :])
        openers = [template for template, count in firsts.items() if count > len(keys) / 200]
        pauses: dict[int, list[int]] = defaultdict(list)
        visits, befores, finals = Counter[int](), defaultdict(list), []
        for end, times, kinds in keys:
            stage = 0
            for time, last, template in zip(times, [times[0], *times], kinds):
                if time > last:
                    pauses[stage].append(time - last)
                if not stage >> template & 1:
                    if kinds[0] in openers:
                        befores[template].append(stage)
                    stage |= 1 << template
                    visits[stage] += 1
            finals.append((stage, end - times[-1], kinds[0] in openers, Counter(kinds)))

        common = [stage for stage, count in visits.most_common(_MOST_MILESTONES) if count >= min(20, len(keys) / 4)]
        milestones = [*sorted(common, key=int.bit_count, reverse=True), 0]
        furthest, longest = _furthest(milestones), _longest_pauses(pauses, milestones)
        done = [(stage, own) for stage, rest, opened, own in finals if opened and rest > longest[furthest(stage)]]
        endings = Counter(stage for stage, _ in done)
        enough = len(done) >= LEAST_SUPPORT
        settled = enough and sum(count == 1 for count in endings.values()) <= len(done) / 200
        return cls(
            openers=tuple(openers),
            milestones=tuple(map(hex, milestones)),
            waits=2 * longest + 2 * step,
            patience=patience,
            endings=tuple(map(hex, endings)) if settled else (),
            staples=hex(reduce(and_, endings) if enough else 0),
            needs=tuple(
                hex(reduce(and_, befores[template]) if len(befores[template]) >= LEAST_SUPPORT else 0)
                for template in range(templates)
            ),
            counts=_count_bounds([final[3] for final in finals], [own for _, own in done], templates),
        )

    @cached_property
    def _stages(self) -> tuple[Callable[[int], int], set[int], list[int]]:
        milestones, endings, needs = (
            [int(one, 16) for one in own] for own in (self.milestones, self.endings, self.needs)
        )
        return _furthest(milestones), set(endings), needs

    def start(self) -> State:
        return {"keys": np.frombuffer(b"{}", np.uint8).copy(), "due": np.array([2**62])}

    def judge(
        self, state: State, time: Array, lines: list[tuple], templates: Templates, novelty: float
    ) -> list[Finding]:
        """Take lines (row, time, key, template, text), and judge the keys that fall silent within the rows."""
        if not lines and state["due"][0] > time[-1]:
            return []
        (furthest, _, needs), waits, times = self._stages, self.waits.tolist(), time.tolist()
        keys, ended = json.loads(state["keys"].tobytes()), []
        for row, stamp, key, template, text in lines:
            if key in keys and row and keys[key][_DUE] <= times[row - 1]:
                ended.append((key, keys.pop(key)))
            if key not in keys:
                if len(keys) >= MOST_OPEN_KEYS:
                    del keys[next(iter(keys))]
                keys[key] = [0, 0, template in self.openers, {}, "", None]
            kept = keys[key]
            kept[_LAST] = text[:_QUOTED]
            if template == NEW:
                kept[_ODD] = kept[_ODD] or [NEW, novelty, "has a message never seen in training", kept[_LAST]]
            else:
                if kept[_OPENED] and needs[template] & ~kept[_STAGE] and not _at_fault(kept):
                    skipped = templates.texts[_members(needs[template] & ~kept[_STAGE])[0]]
                    kept[_ODD] = [template, NEVER_SEEN, f'has a line before any "{skipped}"', kept[_LAST]]
                kept[_STAGE] |= 1 << template
                kept[_COUNTS][str(template)] = kept[_COUNTS].get(str(template), 0) + 1
            wait = waits[furthest(kept[_STAGE])]
            kept[_DUE] = stamp + (min(wait, self.patience) if self.patience and _at_fault(kept) else wait)
        ended += [(key, keys.pop(key)) for key in [key for key, kept in keys.items() if kept[_DUE] <= times[-1]]]
        state["keys"] = np.frombuffer(json.dumps(keys).encode(), np.uint8).copy()
        state["due"][0] = min((kept[_DUE] for kept in keys.values()), default=2**62)
        findings = []
        for key, kept in ended:
            if faults := list(self._faults(kept, templates)):
                template, raw, why, quote = max(faults, key=lambda fault: fault[1])
                findings.append(
                    Finding(int(np.searchsorted(time, kept[_DUE])), template, raw, f"{key} {why}", quote, key)
                )
        return findings

    def waiting(self, state: State) -> tuple[int, list[str]]:
        """How many keys have yet to fall silent, and those of them that are already at fault."""
        keys = json.loads(state["keys"].tobytes())
        return len(keys), [key for key, kept in keys.items() if _at_fault(kept)]

    def _faults(self, kept: list[Any], templates: Templates) -> Iterator[tuple[int, float, str, str]]:
        stage, last, endings = kept[_STAGE], kept[_LAST], self._stages[1]
        if kept[_ODD]:
            yield tuple(kept[_ODD])
        if kept[_OPENED] and (lacking := int(self.staples, 16) & ~stage):
            template = _members(lacking)[0]
            yield template, NEVER_SEEN, f'fell silent with no "{templates.texts[template]}", after', last
        for name, count in kept[_COUNTS].items():
            fewest, most, firm = self.counts[int(name)].tolist()
            if count > most or (kept[_OPENED] and count < fewest):
                raw = NEVER_SEEN if firm or count < fewest else min(EDGE * (count / (most + 1)) ** 2, CEILING)
                bound = f"at most {most}" if count > most else f"at least {fewest}"
                yield int(name), raw, f'has {count} of "{templates.texts[int(name)]}", not {bound}, and ends', last
        if kept[_OPENED] and endings and stage not in endings:
            nearest = min(endings, key=lambda ending: ((ending ^ stage).bit_count(), ending))
            template = _members(nearest ^ stage)[-1]
            has = "has" if stage >> template & 1 else "lacks"
            yield template, NEVER_SEEN, f'{has} "{templates.texts[template]}", unlike any such key, and ends', last


def _longest_pauses(pauses: dict[int, list[int]], milestones: list[int]) -> Array:
    """For each milestone, less one freak in 2,000 pauses, and no shorter than the usual pause of any key."""
    furthest, after = _furthest(milestones), [[0] for _ in milestones]
    for stage, own in pauses.items():
        after[furthest(stage)] += own
    longest = np.array([sorted(own)[-1 - len(own) // 2000] for own in after])
    longest[-1] = longest.max()
    return np.maximum(longest, int(np.median(np.concatenate(after))))


def _count_bounds(every: list[Counter], finished: list[Counter], templates: int) -> Array:
    """A bound is firm if many keys sit right at it."""
    tallies: list[tuple[Counter, Counter]] = [(Counter(), Counter()) for _ in range(templates)]
    for which, keys in enumerate((finished, every)):
        for counts in keys:
            for template, count in counts.items():
                tallies[template][which][count] += 1
    bounds = np.zeros((templates, 3), np.int64)
    for template, (ended, seen) in enumerate(tallies):
        fewest, most = min(ended, default=0), max(seen, default=0)
        firm_low, firm_high = (
            tally[edge] >= max(LEAST_SUPPORT, tally.total() / 10) for tally, edge in ((ended, fewest), (seen, most))
        )
        bounds[template] = fewest * firm_low, most, firm_high
    return bounds
