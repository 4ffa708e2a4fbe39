"""Colours and the look of figures. Pages are grey and blue; red and amber are kept for what is wrong."""

INK = "#1f2933"
MUTED = "#616e7c"
GREY = "#9aa5b1"
RULE = "#e4e7eb"
BLUE = "#2f6690"
ALARM = "#c2362b"
WARNING = "#b06a00"
GOOD = "#2e7d5b"
SERIES = [BLUE, "#d98324", "#3a9188", "#7d5ba6", "#8c6d46", "#c05f8e", MUTED]
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"

COLOURS = {"ink": INK, "muted": MUTED, "grey": GREY, "rule": RULE, "blue": BLUE}
COLOURS |= {"alarm": ALARM, "warning": WARNING, "good": GOOD}

_AXIS = {"gridcolor": "#eef0f3", "linecolor": RULE, "zeroline": False, "automargin": True, "title": {"standoff": 10}}
LAYOUT = {
    "font": {"family": FONT, "size": 12, "color": MUTED},
    "colorway": SERIES,
    "margin": {"l": 56, "r": 16, "t": 32, "b": 32},
    "title": {"x": 0, "xref": "paper", "font": {"size": 13, "color": INK}},
    "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    "hoverlabel": {"bgcolor": "white", "bordercolor": RULE, "font": {"color": INK}, "namelength": -1},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


def tint(colour: str, opacity: float) -> str:
    """A see-through version of a #rrggbb colour."""
    return "rgba({},{},{},{})".format(*bytes.fromhex(colour[1:]), opacity)
