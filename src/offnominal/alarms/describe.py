"""From a slot of the alarm machine to an event in the plant's own tags and units."""

from typing import Any

import numpy as np

from offnominal.alarms.events import Event, Suspect
from offnominal.alarms.machine import BAND, BLAME, LAST, PEAK_TIME, SOURCE, START, SYMPTOM
from offnominal.data.clock import Clock
from offnominal.data.coding import Coder
from offnominal.detectors.protocol import Symptom
from offnominal.fusion.ensemble import Ensemble
from offnominal.words import DAY, listing, number

MOST_SUSPECTS = 12
_LEAST_SHARE = 0.01
_ALONE = 0.8  # with this share of a detector's blame on one sensor, the other tags agree with each other
_SYMPTOMS = {
    Symptom.FROZEN: "is frozen",
    Symptom.NOISY: "is noisier than usual",
    Symptom.QUIET: "is quieter than usual",
    Symptom.UNSEEN: "is in a state never seen in training",
}


def alarm_event(
    state: dict[str, Any], slot: int, ensemble: Ensemble, coder: Coder, clock: Clock, closed: bool
) -> Event:
    """The event, not yet numbered."""
    times, rows, words = state["slots"][slot], state["suspects"][slot], state["words"][slot]
    shares = rows[:, BLAME] / max(rows[:, BLAME].sum(), 1e-300)
    ranked = np.argsort(-shares.round(6), kind="stable")[:MOST_SUSPECTS].tolist()
    ranked = ranked[:1] + [subject for subject in ranked[1:] if shares[subject] >= _LEAST_SHARE]
    total = shares[ranked].sum()
    suspects = []
    for subject in ranked:
        name = ensemble.subjects[subject]
        observed, expected, low, high = (coder.reading(name, value) for value in rows[subject, BAND:].tolist())
        if isinstance(low, str):  # states have no order
            low = high = None
        share = float(shares[subject] / total) if total else 1.0
        source = ensemble.names[int(rows[subject, SOURCE])]
        suspects.append(Suspect(name, share, observed, expected, low, high, coder.schema.unit(name), source))
    lead, symptom = suspects[0], Symptom(int(rows[ranked[0], SYMPTOM]))
    summary = words["headlines"].get(lead.tag) or _sentence(lead, symptom)
    if others := [suspect.tag for suspect in suspects[1:] if suspect.share >= 0.1]:
        summary += f"; {listing(others, 3)} {'is' if len(others) == 1 else 'are'} off too"
    alone = lead.share >= _ALONE * sum(suspect.share for suspect in suspects if suspect.detector == lead.detector)
    return Event(
        id=0,
        start=clock.moment(times[START]),
        end=clock.moment(times[LAST]) if closed else None,
        kind="sensor" if symptom >= Symptom.LYING and alone else "process",
        summary=summary,
        suspects=suspects,
        peak=float(state["peaks"][slot]),
        peak_time=clock.moment(times[PEAK_TIME]),
        standing=bool(times[LAST] - times[START] > DAY),
        notes=tuple(words["notes"]),
        keys=tuple(words["keys"]),
    )


def _sentence(suspect: Suspect, symptom: Symptom) -> str:
    tag, observed, expected, low, high = suspect.tag, suspect.observed, suspect.expected, suspect.low, suspect.high
    if observed is None:
        return f"{tag} is not behaving as it did in training"
    unit = f" {suspect.unit}" if suspect.unit else ""
    lean = "been off its usual course"
    if not (isinstance(observed, float) and isinstance(low, float) and isinstance(high, float) and low < high):
        read, usual = (value if isinstance(value, str | None) else number(value) for value in (observed, expected))
        inside = read == usual
    else:
        read, usual = number(observed, high - low), f"{number(low, high - low)} to {number(high, high - low)}"
        inside = low <= observed <= high
        lean = f"been running {'high' if 2 * observed > low + high else 'low'}"
    if symptom in _SYMPTOMS:
        return f"{tag} {_SYMPTOMS[symptom]}: it read {read}{unit}"
    if inside or usual is None:
        return f"{tag} has {lean}: it read {read}{unit}"
    return f"{tag} read {read}{unit}, expected {usual}{unit}"
