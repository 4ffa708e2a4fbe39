"""A figure's dict as plotly.js reads it: plain JSON, compact arrays, and labels that cannot become markup."""

import base64
import html
import math
import re
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

_TEMPLATE_MARKUP = re.compile("&lt;(br|/?extra)&gt;")


def encode(value: Any, key: str = "") -> Any:
    """The JSON form of a figure, or of the part of one that stands under `key`."""
    match value:
        case str():  # plotly.js reads links and styles in any label, and decodes entities
            text = html.escape(value, quote=False).replace("\n", "<br>")
            return _TEMPLATE_MARKUP.sub(r"<\1>", text) if key.endswith("template") else text
        case dict():
            return {name: encode(item, name) for name, item in value.items()}
        case list() | tuple() | range():
            return [encode(item, key) for item in value]
        case float():
            return float(value) if math.isfinite(value) else None
        case datetime():
            return value.replace(tzinfo=None).isoformat(" ")
        case pl.Series():
            return encode(value.to_numpy() if value.dtype.is_float() else value.to_list(), key)
        case np.ndarray() if value.dtype.kind == "f" and value.ndim == 1 and key in ("x", "y") and len(value):
            dtype = "f4" if value.itemsize == 4 else "f8"
            return {"dtype": dtype, "bdata": base64.b64encode(value.astype("<" + dtype).tobytes()).decode()}
        case np.ndarray() | np.generic():
            return encode((value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist(), key)
    return value
