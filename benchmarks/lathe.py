"""`markov` on the causRCA lathe:  python -m benchmarks.lathe FOLDER [IGNORED_GLOB ...]

FOLDER holds normal/*.csv and faults/EXPERIMENT/RUN/. Normal runs are judged in seven folds, by models of the others.
"""

import json
import sys
from pathlib import Path

import offnominal
from offnominal.config import Choices, Config

folder, ignored = Path(sys.argv[1]), sys.argv[2:] or ["*_A_*", "M_ErrorActive", "M_Warn*"]
config = Config(Choices.model_validate({"detectors": {"states": {"kind": "markov"}}, "ignore": ignored}))
normal = sorted(folder.glob("normal/*.csv"))
model = offnominal.fit(normal, config)
runs, caught, early, named = sorted(folder.glob("faults/*/*/*.csv")), 0, 0, 0
for run in runs:
    cause = json.loads(run.with_name("causes.json").read_text())["cause_start_at"]
    manipulated = json.loads(next(run.parent.parent.glob("*.json")).read_text())["manipulatedVars"]
    result = model.detect(run)
    if result.alarms:
        first = result.alarms[0]
        caught += 1
        early += result.clock.run(first.start)[1] < cause
        named += first.suspects[0].tag in manipulated
        print(f"{run.stem}: cause at {cause} s, alarm at {result.clock.run(first.start)[1]} s: {first.summary}")
alarming = 0
for fold in range(7):
    held_out = normal[fold * len(normal) // 7 : (fold + 1) * len(normal) // 7]
    result = offnominal.fit([run for run in normal if run not in held_out], config).detect(held_out)
    alarming += sum(run["alarms"] > 0 for run in result.run_verdicts())
    for event in result.alarms:
        print(f"False alarm in {result.clock.text(event.start)}: {event.summary}")
print(f"{caught} of {len(runs)} faults caught, {early} before their cause, a manipulated tag first in {named}")
print(f"{alarming} of {len(normal)} held-out normal runs alarm")
