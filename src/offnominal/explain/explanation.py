"""Running the methods on one alarm, and what they found."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import betaincinv

from offnominal.arrays import Array
from offnominal.errors import InputError, nearest
from offnominal.explain.anchors import PRECISION, anchor
from offnominal.explain.curves import curves
from offnominal.explain.function import Feature, Rule, draw, rule_text
from offnominal.explain.lime import lime
from offnominal.explain.replay import Target
from offnominal.explain.rules import rule_list
from offnominal.explain.shapley import one_order, shapley
from offnominal.explain.staging import Stage
from offnominal.explain.suspects import Suspects
from offnominal.explain.table import run_table
from offnominal.files import write_atomically
from offnominal.model import Model
from offnominal.pipeline.sources import Source
from offnominal.progress import track
from offnominal.result import Result
from offnominal.words import listing, number
lazy from offnominal.explain.pages import explanation_page

METHODS = {"shap": "SHAP", "lime": "LIME", "anchors": "Anchors", "pdp": "PDP", "ice": "ICE", "rules": "inTrees"}
_SAMPLES = 400  # LIME and Anchors draw the same ones, so they are replayed once
_CURVES = 6
_NOTABLE = 0.25  # of the leading suspect's weight


def explain(
    model: Model | Result, data: Source = None, *, logs: Source = None, event: int | None = None,
    at: datetime | str | None = None, methods: Sequence[str] = (), of: str = "score", detector: str | None = None,
    **reading: str | None,
) -> Explanation:  # fmt: skip
    """Explain an event (by default the worst) or a time. Give a model with paths or a frame, or a result of `detect`.

    `methods` are among shap, lime, anchors, pdp, ice and rules; by default all. `of` is "score" or "residual:TAG",
    and `detector` narrows it to one detector's.
    """
    methods = [methods] if isinstance(methods, str) else methods
    for method in methods:
        if method not in METHODS:
            raise InputError(
                f'No method is called "{method}".{nearest(method, METHODS)} There are {listing([*METHODS], 6)}.'
            )
    result = model if isinstance(model, Result) else model.detect(model.monitor().read(data, logs, **reading))
    return Explanation(Stage(result, Target.parse(result, of, detector)), event, at, methods or [*METHODS])


class Explanation:
    """`verdict` is the answer in a sentence. `methods` has each method's findings, as `--json` gives them."""

    def __init__(self, stage: Stage, event: int | None, at: datetime | str | None, methods: Sequence[str]) -> None:
        self._stage, self.target, self.result = stage, stage.target, stage.result
        self.event, first, last = stage.choose(event, at)
        self._suspects = Suspects(self.result, stage.window(self.event, first, last, at_peak=at is None), self.event)
        self.scene = scene = self._suspects.scene
        if not scene.dials:
            raise InputError(f"No tag bears on {self.target.name} at that time. Choose another event or time.")
        self.names = [feature.name for feature in scene.features]
        self.time = self.result.clock.moment(scene.replay.block.time[-1])
        self.limits = scene.replay.limits()
        self.value, self.baseline = scene(np.array([scene.observed, scene.healthy])).tolist()
        self._sign = -1 if self.target.subject is not None and self.value < self.baseline else 1
        alone = np.eye(len(self.names))
        effects = scene(np.where(alone, scene.observed, scene.healthy)) - scene(
            np.where(alone, scene.healthy, scene.observed)
        )
        self.leaders = self._leaders(self._by_tag(effects + self.value - self.baseline))
        self._background = scene.neighbourhood(self._healthy_share())
        self.votes: dict[str, list[str]] = {}  # the tags that each method puts first
        if self.event and self.target.fused and self.event.suspects[0].tag in self.names:
            self.votes["the report"] = [self.event.suspects[0].tag]
        chosen = [method for method in METHODS if method in methods]
        self.methods = {method: getattr(self, f"_{method}")() for method in track(chosen, "Explaining")}
        if "shap" in self.methods:
            self.leaders = self._leaders(self.methods["shap"]["weights"])

    def _healthy_share(self) -> float:
        """How often to put each suspect right, for enough of the leaders to be right at once in 40% of samples."""
        leaders = len(self.leaders)
        needed = next((n for n in range(1, leaders) if not self.past_limit(self._after(self.leaders[:n]))), leaders)
        return float(np.clip(betaincinv(needed, leaders - needed + 1, 0.4), 0.15, 0.85))

    def _shap(self) -> dict[str, Any]:
        found = shapley(self.scene, self.scene.observed, self.scene.healthy)
        rng = np.random.default_rng(0)
        run = [
            {
                "time": self.result.clock.moment(scene.replay.block.time[-1]).isoformat(),
                "weights": self._by_tag(one_order(scene, scene.observed, scene.healthy, rng)),
                "readings": self._by_tag(scene.observed),
            }
            for scene in map(self._suspects.scene_in, self._stage.run_windows())
            if scene
        ]
        weights = self._ranking("shap", found.weights)
        return {"weights": weights, "baseline": found.baseline, "value": found.value, "how": found.how, "run": run}

    def _lime(self) -> dict[str, Any]:
        found = lime(self.scene, self.scene.observed, self._background, _SAMPLES)
        return {
            "weights": self._ranking("lime", found.weights),
            "conditions": dict(zip(self.names, (each.text(self.scene.features) for each in found.conditions))),
            "intercept": found.intercept,
            "range": [float(found.lowest), float(found.highest)],
            "fit": found.fit,
        }

    def _anchors(self) -> dict[str, Any]:
        def verdict(samples: Array) -> Array:
            return self.past_limit(self.scene(samples))

        found = anchor(verdict, self.scene.observed, self._background, _SAMPLES)
        if not found.rule and self.past_limit(self.value) and not self.past_limit(self.baseline):
            # Nearly any trace of so large a fault alarms, so look among healthier samples.
            found = anchor(verdict, self.scene.observed, self.scene.neighbourhood(healthy=0.8), _SAMPLES // 2)
        if found.rule and found.precision >= PRECISION - 0.05 and self.past_limit(self.value):
            self.votes["anchors"] = [self.names[condition.feature] for condition in found.rule]
        return _rule(found.rule, self.scene.features) | {
            "precision": found.precision,
            "coverage": found.coverage,
            "samples": found.samples,
        }

    def _pdp(self) -> dict[str, Any]:
        found = {
            tag: {"grid": each["grid"], "mean": np.mean(each["curves"], axis=0).tolist()}
            for tag, each in self._ice().items()
        }
        rises = [
            np.diff(np.interp([dial.healthy, dial.observed], curve["grid"], curve["mean"]))[0]
            for dial, curve in zip(self.scene.dials, found.values())
        ]
        self._ranking("pdp", np.array(rises))
        return found

    def _ice(self) -> dict[str, Any]:
        scene = self.scene
        samples = np.vstack(
            [scene.observed, scene.healthy, draw(self._background, _CURVES - 2, np.random.default_rng(1))]
        )
        found = (curves(scene.uncapped, samples, index, dial.grid()) for index, dial in enumerate(scene.dials))
        return {
            tag: {"grid": each.grid.tolist(), "curves": each.individual.tolist()}
            for tag, each in zip(self.names, found)
        }

    def _rules(self) -> dict[str, Any]:
        features, values, alarm = run_table(self._stage, self.scene, self.event, self.leaders)
        found = rule_list(values, alarm)
        if found is None:
            return {"rules": [], "fidelity": None, "forest_fidelity": None}
        used = [features[condition.feature].name for decision in found.decisions for condition in decision.rule]
        if used and self.event and found.fidelity >= 0.8:
            self.votes["rules"] = list(dict.fromkeys(used))
        rules = [decision._asdict() | _rule(decision.rule, features) for decision in found.decisions]
        return {"rules": rules, "fidelity": found.fidelity, "forest_fidelity": found.forest_fidelity}

    def past_limit(self, value: Any) -> Any:
        return (value < self.limits[0]) | (value > self.limits[1])

    def _by_tag(self, values: Array) -> dict[str, float]:
        return dict(zip(self.names, values.tolist()))

    def _ranking(self, method: str, weights: Array) -> dict[str, float]:
        ranked = dict(sorted(self._by_tag(weights).items(), key=lambda pair: -self._sign * pair[1]))
        self.votes[method] = [*ranked][:1]
        return ranked

    def _leaders(self, weights: dict[str, float]) -> list[str]:
        """The suspects that carry the alarm: the weighty ones, and as many more as it takes to clear it."""
        ranked = sorted(weights, key=lambda tag: -self._sign * weights[tag])
        leaders = ranked[:1]
        for tag in ranked[1:]:
            short = self.past_limit(self._after(leaders)) and not self.past_limit(self.baseline)
            if self._sign * weights[tag] > (0 if short else _NOTABLE * abs(weights[ranked[0]])):
                leaders.append(tag)
        return leaders

    def _after(self, tags: list[str]) -> float:
        """The target with these suspects put right."""
        return self.scene.uncapped(
            np.where(np.isin(self.names, tags), self.scene.healthy, self.scene.observed)[None]
        ).item()

    def text(self, value: float) -> str:
        """A value of the target."""
        return f"{number(value)} {self.target.unit}".rstrip()

    @property
    def verdict(self) -> str:
        scene, when = self.scene, self.result.clock.text(self.time)
        dial = scene.dials[self.names.index(self.leaders[0])]
        after = self._after(self.leaders)
        start = f"At {when} {self.target.name} was {self.text(self.value)}"
        if not self.past_limit(self.value):
            return f"{start}, within its limit, and {dial.feature.name} added most to it."
        if self.past_limit(self.baseline) and abs(after) > abs(self.value) * 3 / 4:
            return f"{start}, and no one suspect accounts for it."
        cause, others = dial.complaint(dial.feature.name in scene.replay.frozen()), self.leaders[1:]
        if others:
            cause += f", and {listing(others, 4)} {'was' if len(others) == 1 else 'were'} off too"
        return (
            f"{start} because {cause}; with {'them' if others else 'that'} put right, it would be {self.text(after)}."
        )

    @property
    def disagreement(self) -> str | None:
        """A sentence naming the methods that point elsewhere, if any does."""
        dissent = [
            f"{METHODS.get(method, method)} points to {tags[0]}"
            for method, tags in self.votes.items()
            if set(self.leaders).isdisjoint(tags)
        ]
        return f"The methods disagree: {listing(dissent, 6)}, not to {self.leaders[0]}." if dissent else None

    @property
    def notices(self) -> list[str]:
        notices = [self.disagreement] if self.disagreement else []
        if self.past_limit(self.baseline):
            notices.append(
                f"With every suspect put right, {self.target.name} would still be {self.text(self.baseline)}. "
                "The rest comes from other tags, or from before the window."
            )
        if self.scene.replay.others:
            notices.append("An earlier event was still open. Its suspects' part of the score is left out.")
        return notices + self.result.notices

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "of": self.target.name,
            "event": self.event.id if self.event else None,
            "start": self.result.clock.moment(self.scene.replay.block.time[0]).isoformat(),
            "time": self.time.isoformat(),
            "value": self.value,
            "baseline": self.baseline,
            "limits": list(map(_bound, self.limits)),
            "suspects": {
                dial.feature.name: {"observed": dial.observed, "healthy": dial.healthy} for dial in self.scene.dials
            },
            **self.methods,
            "disagreement": self.disagreement,
            "notices": self.notices,
        }

    def report(self, path: str | Path) -> Path:
        """Write the page, one HTML file that opens offline."""
        write_atomically(path, explanation_page(self).encode())
        return Path(path)

    def __repr__(self) -> str:
        return f"<Explanation: {self.verdict}>"


def _rule(rule: Rule, features: Sequence[Feature]) -> dict[str, Any]:
    conditions = [
        {"tag": features[each.feature].name, "aspect": features[each.feature].aspect}
        | {"above": _bound(each.low), "at_most": _bound(each.high)}
        for each in rule
    ]
    return {"rule": rule_text(rule, features), "conditions": conditions}


def _bound(value: float) -> float | None:
    return value if np.isfinite(value) else None
