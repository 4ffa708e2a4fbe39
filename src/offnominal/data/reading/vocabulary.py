"""The words by which exports name their columns and states."""

import re
import unicodedata
from functools import lru_cache

from offnominal.data.table import SWITCH


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name without case, accents, punctuation or what it has in brackets."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKD", name).casefold())


# These match whole keys.
_WHEN = (
    "time|date|stamp|zeit|datum|stempel|uhr|fecha|hora|heure|temps|tiempo|tempo|data|ora|tijd|tid|czas|时间|時刻|время"
)
_AT = "(?:created|recorded|logged|received|measured|sampled)at"
_OF_TIME = "utc|gmt|local|source|server|event|sample|unix|epoch|posix|elapsed|relative|rel|run|test|sim|excel|serial|t"
_TICK = "s|secs?|seconds?|ms|millis(?:econds)?|us|ns|mins?|minutes?|h|hrs?|hours?|days?"
TIME = re.compile(
    rf"(?:{_OF_TIME})*(?:(?:{_WHEN})+|t|ts|epoch|unix|elapsed|seconds|secs?|horodatage|{_AT})(?:{_OF_TIME}|string|in|{_TICK})*"
)
HAS_TIME = re.compile(rf".*(?:time|date|stamp|zeit|datum|ts$|^x|x$).*|{TIME.pattern}|")
PARTS = [re.compile(part) for part in ("year|yyyy|yr|jahr", "month|mo|monat", "day|dd|dy|tag")]
CLOCK_PARTS = [
    re.compile(part)
    for part in ("hour|hh|hr|stunde|time|zeit|uhrzeit|hora|heure", "minute|min|mn", "second|sec|ss|sekunde")
]
MILLISECONDS = re.compile("millitm|msecs?|ms|millis(?:econds?)?")
ZONE = re.compile("(?:time)?zone|tz|(?:utc|tz|gmt)offset|zeitzone")
TAGS = [  # the likeliest first
    re.compile(f"(?:{words})(?:name|path|id|key|index)?")
    for words in (
        "tag|field|var|variable|signal|parameter|metric|node|(?:data)?point|item|channel|messstelle|attribute|kks",
        "name|sensor|series|topic|measurement|key|id|label|object|property|register|bezeichnung",
        "device|asset|site|station|host|location|machine|equipment|plant|line|area|meter|instance",
    )
]
VALUE = re.compile(
    "(?:var|tag|v|int|float|double|real|string|str|text|bool|boolean|num|numeric|raw|mess|measure)?"
    "(?:value|val|wert|valeur|valor|valore|waarde|reading)y?"
)
UNITS = re.compile("(?:eng|engineering)?(?:units?|uom|einheit|unite|unidad)|egu?")
QUALITY_WORDS = (
    "(?:opc|data)?(?:quality|qualitat|qualite|calidad|integrity|validity|valid|isgood|questionable|qual|qc|q)"
)
QUALITY = re.compile(f"(?:{QUALITY_WORDS}|status|flags?)(?:code|detail|flags?|id)?[0-9]*")
ROW_NUMBER = re.compile("unnamed0|indexlevel0|index|")

NUMBER = re.compile(r"[-+−]?[0-9.,' ]*[0-9]([eE][-+]?[0-9]+)?")
UNIT = re.compile(
    r"[-%‰]|°.*|(?i:deg.{0,8}|volts?|amps?|rpm|pp[mb]|psi[ag]?|m?bar[ag]?|[cg]pm|s?cfm|ntu|ph|percent|%.{1,4}|"
    r"sec|min|hrs?|gal|lbs?|ft|in|tph|mph)|[kMGmµμunchd]?(?:[gmslLWVAJNKCFSth]|Wh|VA[rR]?|var|Pa|Hz|Nm|Ω|[Oo]hm|B)[23²³]?|"
    r"\S{1,5}/(?:[smhdlL]|min|hr|sec|day|[ck][mg]|m)[23²³]?"
)

# These match whole cells, in lower case.
SWITCHES = SWITCH | dict.fromkeys(["wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"], 1.0)
SWITCHES |= dict.fromkeys(["falsch", "faux", "falso", "onwaar", "ложь"], 0.0)
NO_READING = (  # never the state of a text tag
    r"bad\b.*|bad_?[a-z]+|uncertain.*|#.*|\[-[0-9]+\].*|[-?*_.–—]+|n/?a|n\.a\.|-?nan|null|nil|[-+]?inf(inity)?|"
    r"-?1\.#.*|undefined|\(null\)|<null>|\\n|i/o timeout|(calc|comm) fail(ed|ure)?|no (data|result|sample|value)|"
    r"(not connect|pt created|scan off|intf shut|arc off-line|(over|under) ?range|out of serv).*"
)
STATUS = (
    "shutdown|configure|error|err|invalid|missing|none|offline|timeout|failed|fail|unknown|questionable|no good data"
)
GOOD = r"good.*|ok|okay|valid|normal|true|yes|g|gut|bon(ne)?|buen[oa]|pass(ed)?|interpolated|calculated|manual"
BAD = r"bad.*|uncertain.*|questionable|doubtful|suspect|invalid|stale|schlecht|mauvais.*"
