"""A model in words and as JSON: what `fit` and `inspect` say."""

import shlex
from typing import Any

from offnominal.pipeline.knowledge import Knowledge
from offnominal.words import count, duration, listing


def summary_lines(knowledge: Knowledge) -> list[str]:
    schema, origin, ensemble = knowledge.layout, knowledge.provenance, knowledge.ensemble
    stretches = f" in {origin.stretches} stretches" if origin.stretches > 1 else ""
    lines = [
        f"Trained on {origin.name}: {origin.start} to {origin.end}{f' ({schema.zone})' if schema.zone else ''}.",
        f"{count(origin.rows, 'row')}{stretches}, with a step of {duration(schema.step)}.",
    ]
    groups: dict[str, list[str]] = {}
    for name, role in _roles(knowledge).items():
        groups.setdefault(role, []).append(name)
    lines += [f"{count(len(names), 'tag')} {role}: {listing(names, 200)}." for role, names in groups.items()]
    lines += [f"{name} is left out: {reason}." for name, reason in origin.left_out.items()]
    for member in ensemble.members:
        lines += [f"{member.name} ({member.kind}): {remark}" for remark in member.remarks]
    if len(ensemble.members) > 1:
        lines.append(f"The detectors combine as {ensemble.tree}.")
    lines += origin.notices
    if origin.abnormal:
        lines.append("These periods of training look abnormal. If the plant was not healthy then, fit again with:")
        lines.append("  " + " ".join(f"--exclude {shlex.quote(period)}" for period in origin.abnormal))
    lines.append(
        f"Held-out training vouches for at most one false alarm in {duration(origin.vouched)}, "
        "for as long as the plant runs as it did then."
    )
    return lines


def summary_json(knowledge: Knowledge) -> dict[str, Any]:
    schema, origin, roles = knowledge.layout, knowledge.provenance, _roles(knowledge)
    return {
        **origin.model_dump(include={"version", "name", "start", "end", "rows", "stretches", "left_out", "notices"}),
        "step_seconds": schema.step / 1e6,
        "timezone": schema.zone,
        "tags": [{"tag": tag.name, "unit": tag.unit, "role": roles[tag.name]} for tag in schema.tags],
        "detectors": [
            {"name": member.name, "kind": member.kind, "subjects": member.detector.subjects, "remarks": member.remarks}
            for member in knowledge.ensemble.members
        ],
        "tree": str(knowledge.ensemble.tree),
        "abnormal_periods": origin.abnormal,
        "seconds_per_false_alarm": origin.vouched / 1e6,
    }


def _roles(knowledge: Knowledge) -> dict[str, str]:
    watched, constant, roles = set(knowledge.ensemble.subjects), set(knowledge.provenance.constant), {}
    for tag in knowledge.layout.tags:
        if tag.context:
            roles[tag.name] = "kept as context, and never blamed"
        elif tag.name not in watched:
            roles[tag.name] = "kept, but watched by no detector directly"
        elif tag.counter:
            roles[tag.name] = "watched by the rise in each step, as a counter is"
        elif tag.name in constant:
            roles[tag.name] = "constant in training, and watched for any change"
        else:
            roles[tag.name] = "watched as text states" if tag.states else "watched"
    return roles
