from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from offnominal.cli.design import Chosen, one_surrogate
from offnominal.cli.options import AsJson, ModelFile, keep_inputs
from offnominal.cli.output import tell
from offnominal.errors import InputError
from offnominal.words import count, listing
lazy from offnominal.detectors.surrogate import Surrogate
lazy from offnominal.detectors.surrogate.answers import Contour, Profile
lazy from offnominal.detectors.surrogate.simulator import point_text
lazy from offnominal.files import write_atomically
lazy from offnominal.model import load
lazy from offnominal.report import bands as figures
lazy from offnominal.report.page import Section, page


def bands(
    model: ModelFile,
    at: Annotated[
        list[str] | None, Option(metavar="TAG=VALUE", help="A known input at the operating point. Repeatable.")
    ] = None,
    of: Annotated[
        list[str] | None, Option(metavar="OUTPUT", help="Repeatable; two give a contour. The default is every sensor.")
    ] = None,
    level: Annotated[float | None, Option(metavar="P", help="Such as 0.98. The default is the config's.")] = None,
    noise: Annotated[bool, Option(help="The band of a reading, or of the true value behind it.")] = True,
    samples: Annotated[int | None, Option(metavar="N", help="Also use the sampling method, with this many.")] = None,
    detector: Chosen = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="HTML", help="Also write a page of figures.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a surrogate's parameters, and its bands at an operating point."""
    keep_inputs([output] if output else [], model)
    fitted = {name: found for name, found in load(model).detectors.items() if isinstance(found, Surrogate)}
    surrogate = fitted[one_surrogate(list(fitted), detector, model)]
    simulator, point = surrogate.likelihood.simulator, dict(map(_assignment, at or ()))
    outputs = list(dict.fromkeys(of or (surrogate.subjects if point or not simulator.known else ())))
    drawn = None if samples is None else surrogate.sample(samples, level)
    methods = {"data comparison": None} | ({"sampling": drawn} if drawn else {})

    parameters = surrogate.parameters(level)
    curves = {
        name: {method: surrogate.profile(name, point, level, noise, used) for method, used in methods.items()}
        for name in outputs
    }
    paired = methods if len(outputs) == 2 and (of or noise) else {}
    contours = {method: surrogate.contour(outputs, point, level, noise, used) for method, used in paired.items()}

    where = f" at {point_text(point)}" if point else ""
    heading = f"Bands{where}, {'with' if noise else 'without'} sensor noise"
    lines = ["Parameters:", *(f"  {parameter}" for parameter in parameters)]
    for method in methods if outputs else ():
        lines += [f"{heading}, by {method}:", *(f"  {curves[name][method]}" for name in outputs)]
    if not outputs:
        lines.append(f"For the outputs' bands, give {listing(simulator.known, 9)} with --at TAG=VALUE.")
    if output:
        sections = [figures.parameter_section(surrogate, parameters)]
        if drawn:
            sections.append(Section("The sample set", [figures.sample_figure(drawn, simulator.uncertain)]))
        if curves:
            sections.append(Section(heading, [figures.curve_figure(surrogate, curve) for curve in curves.values()]))
        if contours:
            sections.append(Section(f"{listing(outputs)} together", [figures.contour_figure(surrogate, contours)]))
        identified = sum(not found.doubt for found in parameters)
        lead = f"The data pin down {identified} of {count(len(parameters), 'uncertain input')}."
        write_atomically(output, page(f"Bands of {model.name}", lead, sections).encode())
        lines.append(f"Figures: {output}")
    elif contours:
        lines.append("For their joint contour, add -o bands.html or --json.")
    document = {
        "parameters": [_plain(parameter) for parameter in parameters],
        "at": {name: value if name in simulator.states else float(value) for name, value in point.items()},
        "noise": noise,
        "bands": [_plain(curve, method=method) for by in curves.values() for method, curve in by.items()],
        "contours": [_plain(contour, method=method) for method, contour in contours.items()],
    }
    tell(lines, document, as_json)


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise InputError(f'--at takes a tag and its value, such as SPEED=80, not "{text}".')
    return name.strip(), value.strip()


def _plain(answer: Profile | Contour, **more: str) -> dict[str, Any]:
    return more | {key: value.tolist() if hasattr(value, "tolist") else value for key, value in asdict(answer).items()}
