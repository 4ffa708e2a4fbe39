"""The kinds of detector by name: the built-in ones, and those that other packages add through an entry point."""

from importlib.metadata import EntryPoint, entry_points

from offnominal.detectors.protocol import Detector
from offnominal.errors import InputError, nearest
from offnominal.words import listing

ENTRY_POINT_GROUP = "offnominal.detectors"
BUILT_IN = ("learned", "kalman", "arma", "mlp", "markov", "log", "invariant", "neural", "surrogate")


def detector_type(kind: str) -> type[Detector]:
    """The class of a kind. A built-in one is `offnominal.detectors.KIND:Kind`."""
    if kind in BUILT_IN:
        return EntryPoint(kind, f"offnominal.detectors.{kind}:{kind.title()}", ENTRY_POINT_GROUP).load()
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if kind not in installed.names:
        known = [*BUILT_IN, *sorted(installed.names)]
        raise InputError(
            f'No kind of detector is called "{kind}".{nearest(kind, known)} There are {listing(known, 20)}.'
        )
    return installed[kind].load()
