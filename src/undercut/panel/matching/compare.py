"""Whether two products are the same, by their barcodes, model numbers, sizes, words and price levels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from undercut.panel.matching.descriptions import (
    AMOUNTS,
    Description,
    differing_sizes,
    same_word,
    spells,
    stated_amounts,
    word_set,
)

# Ratios of two median prices.
NEVER_THE_SAME = 6.0
DOUBTFUL_PRICE_WITH_CODE = 3.0
DOUBTFUL_PRICE = 2.0
DOUBTFUL_PRICE_WITHOUT_SIZE = 1.3
"""Unless both names state a size, only the price can show that the sizes differ."""

# What is added to the cosine of the names.
SAME_CODE, PART_OF_CODE, OTHER_CODE, OTHER_VARIANT = 0.4, 0.2, -0.15, -0.1
SHORTEST_PART = 5
MOSTLY_FIRST = 0.5
"""A word that starts this share of the names that hold it is taken for a brand."""
MOST_WITH_CODE = 3
"""A code that more of one seller's products have names a series or a standard, and not a model."""

_COLOURS = word_set("black white red blue green yellow pink purple orange brown grey gray silver gold")
_VARIANTS = _COLOURS | word_set(
    "xs s l xl xxl small medium large jumbo mini max plus pro lite light ultra extra "
    "men women kid organic frozen diet zero free decaf refurbished used upgrade bundle kit refill"
)
"""Words that tell variants apart, for catalogues too small to show which do."""
_NOT_THE_ORIGINAL = word_set("refurbished remanufactured renewed reconditioned used compatible bundle")
"""Such an offer quotes the model number of the product that it is not."""
_PACKINGS = word_set("body bare kit")


@dataclass(frozen=True, slots=True)
class Product:
    """One name, and all the sellers that use it."""

    name: str
    description: Description
    sellers: frozenset[str]
    price: float | None
    barcode: str | None


class Grounds(IntEnum):
    DOUBT = 0
    """Something speaks against the match."""
    LIKENESS = 1
    """Nothing does, but each name has words that the other lacks."""
    WORDS = 2
    """The names say the same."""
    CODE = 3


class Likeness(NamedTuple):
    score: float
    evidence: Grounds


class Comparer:
    """Learns from the catalogues which codes name a model, and which words tell variants apart."""

    def __init__(self, products: Sequence[Product]) -> None:
        codes = Counter((min(one.sellers), code) for one in products for code in one.description.codes)
        self.common_codes = {code for (_, code), number in codes.items() if number > MOST_WITH_CODE}
        self.repeated_codes = {code for (_, code), number in codes.items() if number > 1}
        self.variants = _VARIANTS | _variant_words(products)
        self.vocabularies: defaultdict[str, set[str]] = defaultdict(set)
        for one in products:
            self.vocabularies[min(one.sellers)].update(one.description.words)
        frequency = Counter(word for one in products for word in one.description.words)
        self.rare = {word for word, number in frequency.items() if number == 2}
        leading = Counter(word for one in products for word in one.description.words[:1])
        self.brands = {word for word, n in leading.items() if n > 1 and n >= MOSTLY_FIRST * frequency[word]}

    def compare(self, one: Product, other: Product, cosine: float) -> Likeness | None:
        """None if they cannot be the same."""
        a, b = one.description, other.description
        code = self._codes(a, b)
        ratio = price_ratio(one, other)
        differing = differing_sizes(a, b) if a.sizes and b.sizes else set()
        # Names give a length or a share of anything, such as a cable or a screen, so those only raise doubt.
        if code != SAME_CODE and (ratio > NEVER_THE_SAME or not differing.isdisjoint(AMOUNTS)):
            return None
        unlike = ratio > DOUBTFUL_PRICE_WITH_CODE or bool(differing)
        extra = self._unexplained(one, other), self._unexplained(other, one)
        opposed = self._opposed(a, b, extra, code)
        unshared = set(a.words) ^ set(b.words)
        derived = not _NOT_THE_ORIGINAL.isdisjoint(unshared)
        # A code that a seller gives to several products does not say which of them this is.
        settled = code == SAME_CODE and not self.repeated_codes.issuperset(a.codes)
        marked = not settled and _marks_differ(a, b)
        score = cosine + code + OTHER_VARIANT * (opposed + unlike + marked)
        if unlike or opposed or derived or marked or code < 0 or barcodes_differ(one, other):
            return Likeness(score, Grounds.DOUBT)
        if code == SAME_CODE:
            # A pack of six has the model number of one, and a kit that of the bare tool.
            packed = "count" in stated_amounts(a) ^ stated_amounts(b) or not _PACKINGS.isdisjoint(unshared)
            dearer = ratio > DOUBTFUL_PRICE_WITHOUT_SIZE
            return Likeness(score, Grounds.DOUBT if packed and dearer else Grounds.CODE)
        if _size_in_doubt(one, other, ratio):
            return Likeness(score, Grounds.DOUBT)
        if not any(extra):
            return Likeness(score, Grounds.WORDS)
        # "Organic carrots" are not "carrots", but one shop may leave out the colour of a model.
        further = not (code or a.codes or b.codes) and self._name_a_variant(one, other, extra)
        return Likeness(score, Grounds.DOUBT if further else Grounds.LIKENESS)

    def _name_a_variant(self, one: Product, other: Product, extra: tuple[list[str], list[str]]) -> bool:
        """Where a seller uses a word elsewhere, its absence from this name says something."""
        omitted = [
            self.vocabularies[min(rival.sellers)].intersection(words)
            for words, rival in zip(extra, (other, one), strict=True)
        ]
        # A word that only these two names have is as good as a model's name.
        named = not self.rare.isdisjoint(set(one.description.words) & set(other.description.words))
        if (all(omitted) and not named) or not all(map(self.variants.isdisjoint, omitted)):
            return True
        return not all(map(_VARIANTS.isdisjoint, extra))

    def _opposed(
        self, a: Description, b: Description, extra: tuple[list[str], list[str]], code: float
    ) -> bool:
        """Whether the names give different variants or brands. A model number outweighs most such words."""
        if not all(extra):
            return False
        if code > 0:
            if not any(_COLOURS.isdisjoint(words) for words in extra):
                return True
            if any(len(one) >= SHORTEST_PART and one in b.joined for one in a.codes):
                return False
        elif all(any(word in self.variants or word[0].isdigit() for word in words) for words in extra):
            return True
        return all(
            x.words[0] == words[0] and words[0] in self.brands for x, words in zip((a, b), extra, strict=True)
        )

    def _unexplained(self, one: Product, other: Product) -> list[str]:
        """The words of one name that the other does not have in any form."""
        a, b = one.description, other.description
        own, theirs = self.vocabularies[min(one.sellers)], self.vocabularies[min(other.sellers)]
        spare = [word for word in b.words if word not in a.words]

        def respelt(word: str) -> bool:
            # If both sellers use both words, as with "bone" and "boneless", neither stands for the other.
            return any(
                same_word(word, x) and not (word in theirs and x in own) for x in spare if x[0] == word[0]
            )

        lacking = (w for w in a.words if w not in b.words and w not in b.forms)
        return [word for word in lacking if not (_is_compound(word, b, a) or respelt(word))]

    def _codes(self, a: Description, b: Description) -> float:
        own, theirs = ([code for code in one.codes if code not in self.common_codes] for one in (a, b))
        if not (own or theirs):
            return 0
        if shared := [code for code in own if code in theirs]:
            # Four digits alone may be a speed or a yield.
            return PART_OF_CODE if all(c.isdigit() and len(c) < SHORTEST_PART for c in shared) else SAME_CODE
        # Shops space a code differently, and add letters for the colour or the country.
        for codes, other in ((own, b), (theirs, a)):
            if found := [code for code in codes if len(code) >= SHORTEST_PART and code in other.joined]:
                longer = any(code in theirs_code for code in codes for theirs_code in other.codes)
                return (
                    SAME_CODE if not longer and any(spells(other, code) for code in found) else PART_OF_CODE
                )
        alike = any(x[:2] == y[:2] and not x[:2].isdigit() for x in own for y in theirs)
        return OTHER_CODE if alike else 0


def _marks_differ(a: Description, b: Description) -> bool:
    """Variants differ in little more than a number, a letter or a form, which hardly lowers the cosine."""
    if a.forms and b.forms and a.forms.isdisjoint(b.forms):
        return True
    # A bare 44 may be the other's "44 pack".
    own, theirs = (x.marks - y.marks - {f"{amount:g}" for _, amount in y.sizes} for x, y in ((a, b), (b, a)))
    # Names with model numbers list whichever of a model's figures they please.
    return bool(own or theirs) and set(a.codes) == set(b.codes)


def _size_in_doubt(one: Product, other: Product, ratio: float) -> bool:
    a, b = one.description, other.description
    own, theirs = stated_amounts(a), stated_amounts(b)
    # 100 g or 400 g beside 4 x 100 g, or 2 kg beside 3 pieces.
    repacked = own & theirs and "count" in own ^ theirs
    if repacked or (own and theirs and own.isdisjoint(theirs)):
        return True
    settled = own == theirs and bool(own or a.codes or b.codes)
    return ratio > (DOUBTFUL_PRICE if settled else DOUBTFUL_PRICE_WITHOUT_SIZE)


def barcodes_differ(one: Product, other: Product) -> bool:
    return bool(one.barcode and other.barcode and one.barcode != other.barcode)


def price_ratio(one: Product, other: Product) -> float:
    """At least 1, and 1 if a price is unknown."""
    return max(one.price / other.price, other.price / one.price) if one.price and other.price else 1


def _is_compound(word: str, other: Description, own: Description) -> bool:
    """As "techcraft" and "tech craft" are, but not "salted" and "unsalted", nor 28 and 128."""
    if word not in other.joined:
        return False
    within = [theirs for theirs in other.words if word in theirs]
    if not within:
        return len(word) > 3
    return any(theirs in own.joined or not (theirs.isalpha() or theirs.isdigit()) for theirs in within)


def _variant_words(products: Sequence[Product]) -> frozenset[str]:
    """Words that are the only difference between two names of one seller, as flavours and colours are."""
    alike: defaultdict[int, list[str]] = defaultdict(list)
    for one in products:
        words = one.description.words
        whole = hash(min(one.sellers)) + sum(map(hash, words))
        alike[whole].append("")
        for word in words if len(words) > 2 else ():
            alike[whole - hash(word)].append(word)
    return frozenset(word for words in alike.values() if len(set(words)) > 1 for word in words if word)
