"""Names of sellers, products, markets and owners."""

import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.core.arrays import Bools
from undercut.panel.batches import TYPED, Column, mapped_column
from undercut.panel.export import unguard
from undercut.panel.parsing.cells import Codes, Positions, distinct

BLANK = 0

_INVISIBLE = re.compile(f"[\0\u00ad\u200b\u2060\ufeff{TYPED}]")
# "NA" and "None" are left out, since they can be names.
_NO_NAME = re.compile(r"|-+|n/a|null|nan|<na>|\\n|#n/a|#ref!|#value!|#name\?", re.IGNORECASE)
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'(\d+)')


@dataclass(frozen=True)
class Names:
    """A column of names. The code of a row is its name's index in `labels`, which are sorted."""

    codes: Codes
    labels: tuple[str, ...]
    """The first, at `BLANK`, is the empty name."""

    @classmethod
    def of(cls, codes: Codes, spellings: Sequence[str]) -> "Names":
        """`spellings[code]` is a row's name. They may repeat, and come in any order."""
        labels = ("", *sorted(set(spellings) - {""}))
        index = {label: code for code, label in enumerate(labels)}
        lookup = np.array([index[spelling] for spelling in spellings], dtype=np.int32)
        unchanged = codes.dtype == np.int32 and (lookup == np.arange(len(lookup))).all()
        return cls(codes if unchanged else scratch.take(lookup, codes), labels)

    @classmethod
    def constant(cls, label: str, rows: int) -> "Names":
        return cls(scratch.full(rows, 1, np.int32), ("", label))

    def take(self, chosen: Bools | Positions) -> "Names":
        return Names(scratch.take(self.codes, chosen), self.labels)

    def where(self, kept: Bools) -> "Names":
        """With the other rows blank."""
        return Names(scratch.rowwise(np.multiply, self.codes, kept), self.labels)

    def renamed(self, rename: Callable[[str], str]) -> "Names":
        return Names.of(self.codes, ["", *map(rename, self.labels[1:])])

    def filled_from(self, other: "Names") -> "Names":
        codes = scratch.rowwise(
            lambda own, given: np.where(own == BLANK, given + len(self.labels), own), self.codes, other.codes
        )
        return Names.of(codes, self.labels + other.labels)

    def among(self, chosen: Container[str]) -> Bools:
        return np.array([label in chosen for label in self.labels])[self.codes]

    def counts(self) -> list[int]:
        return scratch.bincount(self.codes, len(self.labels)).tolist()  # type: ignore[no-any-return]

    def used(self) -> list[str]:
        return [label for label, rows in zip(self.labels, self.counts(), strict=True) if rows and label]

    def to_enum(self, name: str) -> pl.Series:
        """With only the names in use as categories."""
        in_use = np.array(self.counts()) > 0
        kind = pl.Enum([label for label, used in zip(self.labels, in_use, strict=True) if used])
        width = pl.Series(dtype=kind).to_physical().to_numpy().dtype
        return mapped_column(name, scratch.take((np.cumsum(in_use) - 1).astype(width), self.codes), kind)

    def to_text(self, name: str) -> pl.Series:
        return pl.Series(name, [None, *self.labels[1:]], pl.String).gather(self.codes)


def read_names(column: pl.Series | Column) -> Names:
    codes, values = distinct(column)
    spellings = [clean(value) for value in values.to_list()]
    if all(re.fullmatch(r"(\d+\.0)?", spelling) for spelling in spellings):
        # Whole-number ids that have been through a float.
        spellings = [spelling.removesuffix(".0") for spelling in spellings]
    return Names.of(codes, spellings)


def clean(text: str | None) -> str:
    """Without padding or invisible differences. Leading zeros stay: 007 is not 7."""
    name = unguard(" ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text or "")).split()))
    if kept := _KEPT_AS_TEXT.fullmatch(name):
        name = (kept[1] or kept[2] or "").strip()
    return "" if _NO_NAME.fullmatch(name) else name


def fold(name: str) -> str:
    """Without letter case, full-width forms or a closing full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".。 ") or name


def commonest_spellings(names: Names) -> dict[str, str]:
    """For names that `fold` makes the same as another, the spelling to use instead."""
    folded = {label: fold(label) for label in names.labels}
    if len(set(folded.values())) == len(folded):
        return {}
    chosen: dict[str, str] = {}
    for label, _ in sorted(zip(names.labels, names.counts(), strict=True), key=lambda pair: -pair[1]):
        chosen.setdefault(folded[label], label)
    return {label: chosen[alike] for label, alike in folded.items() if chosen[alike] != label}


def with_commonest_spellings(names: Names) -> Names:
    usual = commonest_spellings(names)
    return names.renamed(lambda name: usual.get(name, name))


def match_names(known: Sequence[str], given: Sequence[str]) -> dict[str, str]:
    """The name in `known` for each name of another file, which may be spelt loosely or lack leading zeros."""
    matches = {name: name for name in set(known) & set(given)}
    for loosen in (str.casefold, fold, lambda name: fold(name).lstrip("0")):
        candidates: dict[str, list[str]] = {}
        for name in known:
            candidates.setdefault(loosen(name), []).append(name)
        # Where the other file has both 7 and 007, they are two sellers.
        taken = set() if loosen in (str.casefold, fold) else set(matches.values())
        for name in given:
            found = candidates.get(loosen(name), [])
            if name and name not in matches and len(found) == 1 and found[0] not in taken:
                matches[name] = found[0]
    return matches
