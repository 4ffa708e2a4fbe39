"""The kinds of message in a log: mined by Drain at fit, and only matched after it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import polars as pl

from offnominal.errors import InputError, import_extra
from offnominal.records import Record

BLANK = "<*>"
NEW = -1  # the template of a line that matches none
MOST_SHAPES = 50_000
WARNING = 2
_MOST_WORDS = 100
_HEADER_WORDS = 14  # a level is looked for this far into a line
_LEVELS = {
    word: level
    for level, words in enumerate(
        ["trace debug info information notice", "warn warning", "err error severe", "crit critical fatal emerg panic"],
        1,
    )
    for word in words.split()
}


class Finding(NamedTuple):
    """Something wrong in a log, with the line that shows it."""

    row: int
    template: int
    raw: float
    why: str
    quote: str = ""
    key: str | None = None


def with_shapes(lines: pl.DataFrame) -> pl.DataFrame:
    """Add `words`, the text with a space between all words, and `shape`, where values and paths are blanked."""
    if "shape" in lines.columns:
        return lines
    words = lines["text"].str.replace_all(r'(=|[a-z"]:|[|;]|[^\d ],)([^ =])|(,)([A-Za-z"])', "$1$3 $2$4")
    shapes = words.str.replace_all(r"[^ ]*[0-9][^ ]*|[^ ]*/[^ /]*/[^ ]*", BLANK)
    return lines.with_columns(words=words, shape=shapes)


def words_of(text: str) -> list[str]:
    return text.split(" ", _MOST_WORDS)[:_MOST_WORDS]


def level_of(words: list[str]) -> tuple[int, int]:
    """How severe a line says it is, from 1 to 4 or else 0; and how many words there are before its message."""
    levels = (
        (_LEVELS.get(word.strip("[]<>():;,|'\"").lower()), end) for end, word in enumerate(words[:_HEADER_WORDS], 1)
    )
    return next(((level, end) for level, end in levels if level), (0, 0))


class Templates(Record):
    texts: tuple[str, ...]  # the commonest first

    @classmethod
    def mine(cls, shapes: pl.Series) -> Self:
        drain = import_extra("drain3.drain", "logs")
        counts = dict(shapes.to_frame().group_by(shapes.name, maintain_order=True).len().iter_rows())
        if len(counts) > MOST_SHAPES:
            raise InputError(
                f"The log has {len(counts):,} different messages, apart from their numbers, and the limit is "
                f"{MOST_SHAPES:,}. Give a `format` that keeps names and addresses out of the message."
            )
        # Only messages with the same header and blanks are compared, so neither makes two of them look alike.
        miners: dict[tuple, Any] = defaultdict(lambda: drain.Drain(sim_th=0.6))
        clusters: dict[tuple, Any] = {}
        lines: Counter[tuple] = Counter()
        for shape, count in counts.items():
            words = words_of(shape)
            header = level_of(words)[1]
            frame = tuple(word if place < header or word == BLANK else None for place, word in enumerate(words))
            body = " ".join(word for word, fixed in zip(words, frame) if fixed is None)
            cluster = miners[frame].add_log_message(body)[0]
            clusters[frame, cluster.cluster_id] = cluster
            lines[frame, cluster.cluster_id] += count
        texts = []
        for (frame, number), _ in lines.most_common():
            mined = iter(clusters[frame, number].log_template_tokens)
            texts.append(" ".join(word or next(mined, BLANK) for word in frame))
        return cls(texts=tuple(dict.fromkeys(texts)))

    @cached_property
    def words(self) -> list[list[str]]:
        return [words_of(text) for text in self.texts]

    @cached_property
    def worst_level(self) -> int:
        return max((level_of(words)[0] for words in self.words), default=0)

    @cached_property
    def match(self) -> Callable[[str], int]:
        """From a shape to the most exact template that fits it, or NEW."""
        by_length = defaultdict(list)
        for template, words in sorted(enumerate(self.words), key=lambda pair: pair[1].count(BLANK)):
            by_length[len(words)].append((template, words))

        @lru_cache(MOST_SHAPES)
        def match(shape: str) -> int:
            words = words_of(shape)
            for template, known in by_length.get(len(words), ()):
                if all(own in (word, BLANK) for own, word in zip(known, words)):
                    return template
            return NEW

        return match

    @cached_property
    def is_grave(self) -> Callable[[str], bool]:
        """Whether a new shape is as severe as any in training, and is no mere variant of a known message."""
        known = [_gist(words) for words in self.words]

        @lru_cache(MOST_SHAPES)
        def is_grave(shape: str) -> bool:
            level, words = _gist(words_of(shape))
            variant = (other == level and 2 * len(words & theirs) > len(words) for other, theirs in known)
            return level >= max(self.worst_level, WARNING) and not any(variant)

        return is_grave


def _gist(words: list[str]) -> tuple[int, set[str]]:
    level, header = level_of(words)
    return level, set(words[header:]) - {BLANK}
