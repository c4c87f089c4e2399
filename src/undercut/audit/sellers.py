"""What a seller's own records say about how it prices. Both methods use these two screens.

The delegation screen asks whether people review an algorithm's recommendations or accept nearly all of them.
The commingling screen reads the names and tags of a pricing model's inputs. It does not inspect data flows.
"""

import math
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from undercut.audit.case import AuditedMarket, Case
from undercut.audit.options import AuditOptions
from undercut.audit.reactions import ROUNDING
from undercut.audit.significance import ScreenResult
from undercut.core.arrays import Bools, Floats
from undercut.core.messages import Option
from undercut.core.results.audit import Commingling, Delegation, FeatureScore, SellerResult
from undercut.core.results.base import Flag, Severity, Untested
from undercut.core.text import count

MIN_DECISIONS = 100
HIGH_ACCEPTANCE = 0.9
DELEGATION_WEIGHT = 0.5
COMMINGLING_THRESHOLD = 0.6
NAMES_SHOWN = 5

REVIEW_NULL = "Rejected recommendations were no larger moves than accepted ones."
HYPOTHESES = {"review": REVIEW_NULL}
LIMIT = "The commingling screen reads the names and tags that were supplied. It does not inspect data flows."

_FILES = {"delegation": "decisions", "commingling": "features"}
_MISSING = {
    "delegation": "No record of accepted and rejected recommendations is on file",
    "commingling": "No list of the pricing model's inputs is on file",
}

NAME_SCORE, PROVENANCE_SCORE, TRANSACTION_SCORE = 0.6, 0.25, 0.15

_LETTERS_OR_DIGITS = re.compile(r"[^\W\d_]+|\d+")


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    provenance: str | None = None
    granularity: str | None = None
    age_days: float | None = None


class Vocabulary:
    """Term lists by kind: competitor, private, public, shared and transaction."""

    def __init__(self, terms: Mapping[str, Iterable[str]]) -> None:
        self._phrases = {
            kind: {_phrase(term) for term in listed} - {_phrase("")} for kind, listed in terms.items()
        }

    def kinds_in(self, text: str | None) -> set[str]:
        phrase = _phrase(text or "")
        return {kind for kind, terms in self._phrases.items() if any(term in phrase for term in terms)}


@dataclass(frozen=True, slots=True)
class Acceptance:
    decisions: int
    rate: float
    longest_streak: int
    median_accepted_move: float | None
    median_rejected_move: float | None
    review: ScreenResult


def assess_sellers(case: Case, *, as_published: bool = False) -> tuple[SellerResult, ...]:
    """Each seller under audit that the side files cover.

    Here and below, `as_published` gives aac-0.3.0's fixed results. They have no notes on the age and source
    of competitor data, they never call a seller by its label, and they name the command line's flags.
    """
    decisions, features = _by_seller(case.decisions, case), _by_seller(case.features, case)
    if not (decisions or features):
        return ()
    vocabulary = Vocabulary(_terms(case.options))
    return tuple(
        _assess(
            seller,
            seller if as_published else case.labels.get(seller, seller),
            _delegation(decisions[seller]) if seller in decisions else None,
            _commingling(features[seller], vocabulary) if seller in features else None,
            as_published,
        )
        for seller in sorted(decisions.keys() | features.keys())
    )


def seller_notes(case: Case, *, as_published: bool = False) -> Iterator[str]:
    """Names the sellers whose records went unread, so that a misspelt name cannot hide a finding."""
    for role, frame in (("decisions", case.decisions), ("features", case.features)):
        if frame is not None and (others := sorted(set(frame["seller"]) - _subjects(case))):
            rows = f"{Option(role).flag} rows" if as_published else role
            yield f"The {rows} of sellers not under audit were not assessed: {_quoted(others)}."


def sellers_under_audit(market: AuditedMarket, results: Mapping[str, SellerResult]) -> list[SellerResult]:
    names = (market.series[subject].seller for subject in market.subjects)
    return [results[name] for name in names if name in results]


def seller_flags(market: AuditedMarket, results: Mapping[str, SellerResult]) -> tuple[Flag, ...]:
    """The flags that a market inherits from the sellers under audit in it."""
    return tuple(flag for result in sellers_under_audit(market, results) for flag in result.flags)


def seller_untested(
    market: AuditedMarket, results: Mapping[str, SellerResult], *, as_published: bool = False
) -> Iterator[Untested]:
    assessed = sellers_under_audit(market, results)
    for screen, role in _FILES.items():
        if missing := len(market.subjects) - sum(screen not in result.reasons for result in assessed):
            some = f"{count(missing, 'seller')}: " if missing < len(market.subjects) else ""
            reason = some + _missing(screen, as_published)
            yield Untested(test=screen, reason=reason, options=() if as_published else (role,))


def _missing(screen: str, as_published: bool) -> str:
    return f"{_MISSING[screen]} ({Option(_FILES[screen]).flag})." if as_published else f"{_MISSING[screen]}."


def seller_parameters(options: AuditOptions, *, as_published: bool = False) -> dict[str, Any]:
    return {
        "delegation": {
            "min_decisions": MIN_DECISIONS,
            "acceptance_above": HIGH_ACCEPTANCE,
            "risk_weight": DELEGATION_WEIGHT,
            "review_test": "Mann-Whitney, one-sided, normal approximation",
        },
        "commingling": {
            "name_score": NAME_SCORE,
            "provenance_score": PROVENANCE_SCORE,
            "transaction_score": TRANSACTION_SCORE,
            "index": "the largest score",
            "flag_from": COMMINGLING_THRESHOLD,
            "terms": _terms(options),
        }
        | ({} if as_published else {"recent_below_days": _data("competitor_data")["age"]["days"]}),
    }


@cache
def _data(name: str) -> Mapping[str, Any]:
    return tomllib.loads((files("undercut.audit") / "data" / f"{name}.toml").read_text(encoding="utf-8"))


def _terms(options: AuditOptions) -> dict[str, list[str]]:
    added = options.terms.model_dump()
    return {kind: [*terms, *added.get(kind, ())] for kind, terms in _data("feature_terms").items()}


def _subjects(case: Case) -> set[str]:
    return {market.series[subject].seller for market in case.markets for subject in market.subjects}


def _by_seller(frame: pl.DataFrame | None, case: Case) -> dict[str, pl.DataFrame]:
    if frame is None:
        return {}
    subjects, groups = _subjects(case), frame.partition_by("seller", as_dict=True)
    return {str(seller): rows for (seller,), rows in groups.items() if seller in subjects}


def _delegation(rows: pl.DataFrame) -> Delegation:
    rows = rows.sort("time", maintain_order=True)
    found = acceptance(
        rows["previous_price"].to_numpy(), rows["recommended_price"].to_numpy(), rows["accepted"].to_numpy()
    )
    return Delegation(
        decisions=found.decisions,
        acceptance_rate=found.rate,
        longest_streak=found.longest_streak,
        median_accepted_move=found.median_accepted_move,
        median_rejected_move=found.median_rejected_move,
        review=found.review.as_check("review"),
    )


def _commingling(rows: pl.DataFrame, vocabulary: Vocabulary) -> Commingling:
    described = rows.select("name", "provenance", "granularity", "age_days").iter_rows()
    scores = [score_feature(Feature(*row), vocabulary) for row in described]
    notable = [feature for feature in scores if feature.score or feature.competitor]
    return Commingling(
        index=max(feature.score for feature in scores),
        features_screened=len(scores),
        features=tuple(sorted(notable, key=lambda feature: (-feature.score, feature.name))),
    )


def _assess(
    seller: str,
    label: str,
    decided: Delegation | None,
    inputs: Commingling | None,
    as_published: bool,
) -> SellerResult:
    raised: list[tuple[str, Severity, str]] = []
    if inputs and inputs.index >= COMMINGLING_THRESHOLD:
        raised.append(("commingling", "critical", _commingling_summary(label, inputs)))
    if decided and decided.decisions >= MIN_DECISIONS and decided.acceptance_rate > HIGH_ACCEPTANCE:
        raised.append(("high_delegation", "high", _delegation_summary(label, decided)))
    if inputs and not as_published:
        raised += [(name, "information", note) for name, note in _data_notes(label, inputs.features)]
    excess = max(decided.acceptance_rate - HIGH_ACCEPTANCE, 0.0) if decided else 0.0
    screens = {"delegation": decided, "commingling": inputs}
    return SellerResult(
        seller=seller,
        risk=round(min(1.0, (inputs.index if inputs else 0.0) + DELEGATION_WEIGHT * excess), 6),
        flags=tuple(
            Flag(name=name, severity=level, summary=text, seller=seller) for name, level, text in raised
        ),
        delegation=decided,
        commingling=inputs,
        reasons={
            screen: _missing(screen, as_published) for screen, result in screens.items() if result is None
        },
    )


def _commingling_summary(seller: str, inputs: Commingling) -> str:
    names = _names([feature for feature in inputs.features if feature.non_public])
    return (
        f"{seller}'s pricing model has inputs whose names suggest competitors' non-public data: {names}. "
        "This rests on names and tags, not on an inspection of data flows."
    )


def _delegation_summary(seller: str, decided: Delegation) -> str:
    return (
        f"{seller} accepted {decided.acceptance_rate:.1%} of {decided.decisions:,} algorithmic price "
        f"recommendations, with up to {decided.longest_streak:,} in a row."
    )


def _data_notes(seller: str, features: Sequence[FeatureScore]) -> Iterator[tuple[str, str]]:
    notes = _data("competitor_data")

    def context(topic: str) -> str:
        return (
            f"For context, by secondary sources as of {notes['as_of']}, {notes[topic]['context']}. "
            "This is not a legal conclusion."
        )

    if private := [feature for feature in features if feature.non_public]:
        ages = _ages(private, notes["age"]["days"])
        yield (
            "competitor_data_age",
            f"The age of {seller}'s non-public competitor inputs: {ages}. {context('age')}",
        )
    if public := [f for f in features if f.competitor and f.shared_provenance and not f.non_public]:
        yield (
            "public_data_in_shared_tool",
            f"{seller}'s pricing model takes competitor data that appears to be public from a shared source: "
            f"{_names(public)}. {context('shared_tool')}",
        )


def _ages(features: Sequence[FeatureScore], recent_below_days: int) -> str:
    groups: dict[str, list[FeatureScore]] = {}
    for feature in features:
        if feature.age_days is None:
            label = "not stated (add an age_days column)"
        elif feature.age_days < recent_below_days:
            label = f"under {recent_below_days} days"
        else:
            label = f"{recent_below_days} days or more"
        groups.setdefault(label, []).append(feature)
    return "; ".join(f"{label} for {_names(group)}" for label, group in groups.items())


def _names(features: Sequence[FeatureScore]) -> str:
    return _quoted([feature.name for feature in features])


def _quoted(names: Sequence[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in names[:NAMES_SHOWN])
    return f"{shown} and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else shown


def acceptance(previous: Floats, recommended: Floats, accepted: Bools) -> Acceptance:
    """Decisions are in time order. One with a price missing still counts, but has no size."""
    with np.errstate(divide="ignore", invalid="ignore"):
        moves = np.rint(np.abs(recommended / previous - 1) / ROUNDING) * ROUNDING
    taken, refused = moves[accepted & np.isfinite(moves)], moves[~accepted & np.isfinite(moves)]
    rejections = np.concatenate(([-1], np.flatnonzero(~accepted), [len(accepted)]))
    return Acceptance(
        decisions=len(accepted),
        rate=float(accepted.mean()),
        longest_streak=int(np.diff(rejections).max()) - 1,
        median_accepted_move=float(np.median(taken)) if len(taken) else None,
        median_rejected_move=float(np.median(refused)) if len(refused) else None,
        review=_mann_whitney(refused, taken),
    )


def _mann_whitney(rejected: Floats, accepted: Floats) -> ScreenResult:
    """One-sided, by the normal approximation with corrections for ties and continuity."""
    size, pairs = len(rejected) + len(accepted), len(rejected) * len(accepted)
    if pairs == 0:
        missing = "accepted" if len(rejected) else "rejected"
        return ScreenResult(REVIEW_NULL, n=size, reason=f"There is no {missing} move to compare.")
    ties = np.unique_counts(np.concatenate((rejected, accepted))).counts.astype(np.float64)
    if len(ties) == 1:
        return ScreenResult(REVIEW_NULL, n=size, reason="Every recommended move has the same size.")
    ordered = np.sort(accepted)
    wins = float((ordered.searchsorted(rejected, "left") + ordered.searchsorted(rejected, "right")).sum()) / 2
    variance = pairs / 12 * (size + 1 - float((ties**3 - ties).sum()) / (size * (size - 1)))
    return ScreenResult(
        REVIEW_NULL, wins, math.erfc((wins - pairs / 2 - 0.5) / math.sqrt(2 * variance)) / 2, size
    )


def score_feature(feature: Feature, vocabulary: Vocabulary) -> FeatureScore:
    named = vocabulary.kinds_in(feature.name)
    non_public = {"competitor", "private"} <= named and "public" not in named
    shared = "shared" in vocabulary.kinds_in(feature.provenance)
    transactional = "transaction" in vocabulary.kinds_in(feature.granularity)
    score = NAME_SCORE * non_public + PROVENANCE_SCORE * shared
    return FeatureScore(
        name=feature.name,
        score=score + TRANSACTION_SCORE * (transactional and score > 0),
        competitor="competitor" in named,
        non_public=non_public,
        shared_provenance=shared,
        transaction_level=transactional,
        age_days=feature.age_days,
    )


def _phrase(text: str) -> str:
    """Singular, lower-case words with a space on each side, so that `in` matches whole words."""
    words = _LETTERS_OR_DIGITS.findall(_split_camel_case(text).casefold())
    return f" {' '.join(map(_singular, words))} "


def _split_camel_case(text: str) -> str:
    """A capital starts a word after a small letter, or at the end of an acronym, as in USDCost."""
    return "".join(
        f" {letter}" if letter.isupper() and (before.islower() or after.islower()) else letter
        for before, letter, after in zip(f" {text}", text, f"{text[1:]} ", strict=False)
    )


def _singular(word: str) -> str:
    return f"{word[:-3]}y" if word.endswith("ies") else word.removesuffix("s") or word
