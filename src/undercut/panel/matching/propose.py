"""From likely pairs to items. The best are settled first, and a seller has one sure product in an item."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from undercut.core.arrays import Ints
from undercut.core.runner import Progress, silent
from undercut.panel.matching.catalogue import product_keys
from undercut.panel.matching.compare import (
    DOUBTFUL_PRICE,
    SAME_CODE,
    Comparer,
    Grounds,
    Product,
    barcodes_differ,
    price_ratio,
)
from undercut.panel.matching.descriptions import describe, differing_sizes
from undercut.panel.matching.search import similar_pairs, vectors
from undercut.panel.parsing.names import clean, fold, match_names
from undercut.panel.side_tables.products import MATCH_COLUMNS, NO, REVIEW, SURE
from undercut.panel.table import numbered

LEAST_COSINE = 0.2
BEHIND_THE_BEST = 0.35
"""A pair this far behind the best of both its products is not compared further."""
LEAST_SCORE = {Grounds.CODE: 0.55, Grounds.WORDS: 0.0, Grounds.LIKENESS: 0.45}
"""For a sure match."""
LEAD = {Grounds.CODE: 0.05, Grounds.WORDS: 0.03, Grounds.LIKENESS: 0.1}
"""How far a sure match must be ahead of the next candidate from the same seller."""
SAME_RANGE = 0.6
"""Likeness is enough only between sellers that share this much of the smaller range."""
FEWEST_FOR_RANGE = 5
LEAST_FOR_REVIEW = 0.2
LEAST_TO_ADD = 0.55
"""For review as a further seller's product in an item."""
CLOSE_SECOND = 0.2
MOST_SECONDS = 3
SELLERS_SEARCHED_APART = 10
REPORTED_EVERY = 10_000
KEYS = ["seller", "key"]


class LikelyPair(NamedTuple):
    score: float
    one: int
    other: int
    evidence: Grounds


@dataclass
class _Item:
    members: list[int]
    sellers: set[str]
    name: str | None = None
    seconds: int = 0


@dataclass
class _Items:
    """Which item each product is in so far."""

    products: Sequence[Product]
    of: dict[int, _Item] = field(default_factory=dict)
    status: dict[int, str] = field(default_factory=dict)
    score: dict[int, float] = field(default_factory=dict)

    def item(self, index: int) -> _Item:
        return self.of.get(index) or _Item([index], set(self.products[index].sellers))

    def can_join(self, one: int, other: int) -> bool:
        first, second = self.item(one), self.item(other)
        return first.sellers.isdisjoint(second.sellers) and not (first.name and second.name)

    def agree(self, pair: LikelyPair) -> bool:
        """Whether the other members bear the match out. A name with no size must not bridge two sizes."""
        members = [self.item(index).members for index in (pair.one, pair.other)]
        others = ((a, b) for a in members[0] for b in members[1] if (a, b) != (pair.one, pair.other))
        return not any(
            differing_sizes(a.description, b.description) or barcodes_differ(a, b)
            for a, b in ((self.products[a], self.products[b]) for a, b in others)
        )

    def join(self, pair: LikelyPair, status: str) -> _Item:
        first, second = self.item(pair.one), self.item(pair.other)
        item = _Item(
            first.members + second.members, first.sellers | second.sellers, first.name or second.name
        )
        item.seconds = first.seconds + second.seconds
        self.of |= dict.fromkeys(item.members, item)
        for index in (pair.one, pair.other):
            self.status.setdefault(index, status)
            self.score.setdefault(index, pair.score)
        return item


def propose(catalogue: pl.DataFrame, earlier: pl.DataFrame, progress: Progress = silent) -> pl.DataFrame:
    """The rows of matches.csv.

    An `earlier` item stands if a person reviewed it, or if this catalogue lacks some of its products. The
    others are proposed again under their old names, by which a watch knows them.
    """
    earlier = _for_each_seller(earlier, catalogue)
    absent = earlier.join(catalogue, KEYS, how="anti")["item"].implode()
    stands = (pl.col("status") != SURE).any().over("item") | pl.col("item").is_in(absent)
    decided, old_names = earlier.filter(stands), earlier.filter(~stands).select(*KEYS, old_name="item")
    catalogue = catalogue.join(old_names, KEYS, how="left", maintain_order="left")
    undecided = catalogue.join(decided.select(*KEYS, "item", "status"), KEYS, how="left")
    # The audit compares what sellers name alike, so those products move together.
    named = (
        undecided.filter(pl.col("status").ne_missing(NO))
        .group_by("key", "barcode", "item", name=pl.col("text").str.to_lowercase())
        .agg(
            "seller",
            "product",
            pl.col("text", "old_name").min(),
            pl.col("price").median(),
            pl.col("rows").sum(),
        )
        .sort("name", "key", "barcode", "item")
    )
    products: list[Product] = []
    for text, sellers, price, code in named.select("text", "seller", "price", "barcode").iter_rows():
        if len(products) % REPORTED_EVERY == 0:
            progress("Reading names", len(products), named.height)
        products.append(Product(text.lower(), describe(text), frozenset(sellers), price, code))
    progress("Reading names", named.height, named.height)
    items = _Items(products)
    _start_from_decisions(items, named["item"])
    _join_barcodes(items)
    pairs = _likely_pairs(products, progress)
    _join_sure(items, pairs)
    _note_shared_names(items)
    _join_for_review(items, pairs)
    proposed = _rows(items, named, set(decided["item"]))
    return pl.concat([decided.drop("key"), proposed]).sort("item", "seller", "product")


def _for_each_seller(decided: pl.DataFrame, catalogue: pl.DataFrame) -> pl.DataFrame:
    """With the catalogue's `key` and sellers. A row with no seller stands for each that has the product."""
    sellers = match_names(
        catalogue["seller"].unique().to_list(), decided["seller"].drop_nulls().unique().to_list()
    )
    decided = decided.with_columns(pl.col("seller").replace(sellers), key=product_keys(decided["product"]))
    anyone = decided.filter(pl.col("seller").is_null()).drop("seller").join(catalogue.select(KEYS), "key")
    rows = pl.concat([decided.drop_nulls("seller"), anyone.select(decided.columns)]).unique(
        KEYS, keep="first"
    )
    spelt = rows.join(catalogue.select(*KEYS, written="product"), KEYS, how="left")
    return spelt.with_columns(product=pl.coalesce("written", "product")).drop("written")


def _start_from_decisions(items: _Items, names: pl.Series) -> None:
    kept: dict[str, _Item] = {}
    for index, name in enumerate(names):
        if name is not None:
            item = items.of[index] = kept.setdefault(name, _Item([], set(), name))
            item.members.append(index)
            item.sellers |= items.products[index].sellers
            items.status[index], items.score[index] = SURE, 1


def _join_barcodes(items: _Items) -> None:
    first: dict[str, int] = {}
    for index, product in enumerate(items.products):
        if product.barcode and items.can_join(one := first.setdefault(product.barcode, index), index):
            # Shops put the code of one bottle on a case of them.
            other = items.products[one]
            if price_ratio(product, other) <= DOUBTFUL_PRICE or not differing_sizes(
                product.description, other.description
            ):
                items.join(LikelyPair(1 + SAME_CODE, one, index, Grounds.CODE), SURE)


def _likely_pairs(products: Sequence[Product], progress: Progress) -> list[LikelyPair]:
    """The best first."""
    one, other, cosines = similar_pairs(
        vectors([p.description for p in products]), _searches(products), progress
    )
    best = np.zeros(len(products))
    rivals = np.array(
        [
            products[a].sellers.isdisjoint(products[b].sellers)
            for a, b in zip(one.tolist(), other.tolist(), strict=True)
        ],
        dtype=bool,
    )
    one, other, cosines = one[rivals], other[rivals], cosines[rivals]
    np.maximum.at(best, one, cosines)
    np.maximum.at(best, other, cosines)
    close = (cosines >= LEAST_COSINE) & (cosines >= np.minimum(best[one], best[other]) - BEHIND_THE_BEST)
    comparer, pairs, total = Comparer(products), [], int(close.sum())
    for done, (a, b, cosine) in enumerate(
        zip(*(x[close].tolist() for x in (one, other, cosines)), strict=True)
    ):
        if done % REPORTED_EVERY == 0:
            progress("Comparing details", done, total)
        if found := comparer.compare(products[a], products[b], cosine):
            pairs.append(LikelyPair(round(found.score, 4), a, b, found.evidence))
    progress("Comparing details", total, total)
    return sorted(pairs, key=lambda pair: (-pair.score, pair.one, pair.other))


def _searches(products: Sequence[Product]) -> list[tuple[Ints, Ints]]:
    """Each large seller's range is searched on its own, so that none crowds out another."""
    sizes = Counter(seller for product in products for seller in product.sellers)
    large = sorted(sizes, key=lambda seller: (-sizes[seller], seller))[:SELLERS_SEARCHED_APART]
    rank = {seller: place for place, seller in enumerate(large)}
    group = np.array([min(rank.get(s, len(large)) for s in product.sellers) for product in products])
    # A bare number is a seller's own code, and no name.
    worded = np.array([any(not word.isdigit() for word in product.description.words) for product in products])
    return [
        (np.flatnonzero(worded & ((group != place) | (place == len(large)))), targets)
        for place in range(len(large) + 1)
        if len(targets := np.flatnonzero(worded & (group == place)))
    ]


def _join_sure(items: _Items, pairs: Sequence[LikelyPair]) -> None:
    candidates: defaultdict[int, list[LikelyPair]] = defaultdict(list)
    for pair in pairs:
        candidates[pair.one].append(pair)
        candidates[pair.other].append(pair)

    def clear(pair: LikelyPair) -> bool:
        if pair.evidence == Grounds.DOUBT or pair.score < LEAST_SCORE[pair.evidence]:
            return False
        return items.can_join(pair.one, pair.other) and not any(_contenders(items, pair, candidates))

    same_range = _sellers_with_one_range(items.products, list(filter(clear, pairs)))
    for pair in pairs:
        enough = pair.evidence > Grounds.LIKENESS or _sellers(items.products, pair) in same_range
        if enough and clear(pair) and items.agree(pair):
            items.join(pair, SURE)


def _contenders(
    items: _Items, pair: LikelyPair, candidates: dict[int, list[LikelyPair]]
) -> Iterator[LikelyPair]:
    """Other products of the same sellers that fit nearly as well, and are not yet taken."""
    products = items.products
    for own, partner in ((pair.one, pair.other), (pair.other, pair.one)):
        for second in candidates[own]:
            if second.score <= pair.score - LEAD[pair.evidence]:
                break
            third = second.one + second.other - own
            if third == partner or products[third].sellers.isdisjoint(products[partner].sellers):
                continue
            renamed = _is_renaming(products[third], products[partner])
            weaker = second.evidence < Grounds.WORDS == pair.evidence
            if items.can_join(own, third) and not renamed and not weaker:
                yield second


def _is_renaming(one: Product, other: Product) -> bool:
    """Two codes with the very same name are variants that the name does not tell apart, such as shades."""
    a, b = one.description, other.description
    alike = set(a.words) == set(b.words) and (a.sizes, a.forms, a.marks) == (b.sizes, b.forms, b.marks)
    return alike and one.name != other.name


def _sellers(products: Sequence[Product], pair: LikelyPair) -> frozenset[str]:
    return frozenset(min(products[index].sellers) for index in (pair.one, pair.other))


def _sellers_with_one_range(products: Sequence[Product], clear: Sequence[LikelyPair]) -> set[frozenset[str]]:
    """Where most products have a clear counterpart, the nearest name is likely the same thing.

    Where few have, it is likely just a similar thing.
    """
    sizes = Counter(min(product.sellers) for product in products)
    shared = Counter(_sellers(products, pair) for pair in clear)
    return {
        sellers
        for sellers, number in shared.items()
        if number >= max(FEWEST_FOR_RANGE, SAME_RANGE * min(sizes[seller] for seller in sellers))
    }


def _note_shared_names(items: _Items) -> None:
    """The audit already compares what sellers name alike. Listing it lets a person say no."""
    for index, product in enumerate(items.products):
        if len(product.sellers) > 1:
            items.of[index] = items.item(index)
            items.status.setdefault(index, SURE)
            items.score.setdefault(index, 1 + SAME_CODE)


def _join_for_review(items: _Items, pairs: Sequence[LikelyPair]) -> None:
    """First the best that is left for each product, and then its close seconds."""
    likely = [pair for pair in pairs if pair.score >= LEAST_FOR_REVIEW]
    sizes = Counter(seller for product in items.products for seller in product.sellers)
    for pair in likely:
        placed = (pair.one in items.of) + (pair.other in items.of)
        if (
            (not placed or (placed == 1 and pair.score >= LEAST_TO_ADD))
            and items.can_join(pair.one, pair.other)
            and items.agree(pair)
        ):
            items.join(pair, REVIEW)
    for pair in likely:
        for placed, loose in ((pair.one, pair.other), (pair.other, pair.one)):
            if placed in items.of and loose not in items.of and items.of[placed].seconds < MOST_SECONDS:
                close = pair.score >= items.score[placed] - CLOSE_SECOND
                # The larger range holds the alternatives.
                larger = (
                    sizes[min(items.products[loose].sellers)] >= sizes[min(items.products[placed].sellers)]
                )
                if close and larger and items.status[placed] == REVIEW and len(items.of[placed].sellers) == 2:
                    items.join(pair, REVIEW).seconds += 1


def _rows(items: _Items, named: pl.DataFrame, taken: set[str]) -> pl.DataFrame:
    """For the products on which nothing is decided."""
    sellers, labels, texts, rows, earlier = (
        named[n].to_list() for n in ("seller", "product", "text", "rows", "item")
    )
    old_names = named["old_name"].to_list()
    # An item's name must not draw in some other product that happens to be called so, in any letter case.
    others = (label for index, own in enumerate(labels) if index not in items.of for label in own)
    seen, found = Counter({fold(clean(name)) for name in chain(taken, others)}), []
    for index in (index for index in sorted(items.of) if earlier[index] is None):
        item = items.of[index]
        if item.name is None:
            first = max(item.members, key=lambda n: (items.status[n] == SURE, len(sellers[n]), rows[n], -n))
            name = next(filter(None, (old_names[member] for member in item.members)), texts[first])
            item.name = name + numbered(fold(name), seen).removeprefix(fold(name))
        shared = (item.name, round(min(1.0, items.score[index]), 2), items.status[index])
        found += [
            (seller, label, *shared) for seller, label in zip(sellers[index], labels[index], strict=True)
        ]
    return pl.DataFrame(found, schema=MATCH_COLUMNS, orient="row")
