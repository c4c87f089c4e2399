"""What a product's name says: its words, its model numbers and its sizes."""

import functools
import html
import math
import re
import unicodedata
from itertools import accumulate
from typing import NamedTuple


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What is counted also says what a product is: 16 tablets are not 16 capsules.
_FORMS = {
    name: form
    for form in word_set(
        "tablet capsule caplet lozenge sachet pipette wipe tray can bottle pod bar roll sheet"
    )
    for name in (form, form + "s")
} | {"tabs": "tablet", "caps": "capsule", "tin": "can", "tins": "can", "pouch": "pouch", "pouches": "pouch"}
# Each unit's dimension, and its amount of that dimension's base unit.
_UNITS: dict[str, tuple[str, float]] = {
    name: (dimension, amount)
    for dimension, amount, names in (
        ("mass", 1, "g gr gm grm gram grams gramm gramme grammes gramos"),
        ("mass", 1000, "kg kgs kilo kilos kilogram kilograms"),
        ("mass", 28.3495, "oz ounce ounces"),
        ("mass", 453.592, "lb lbs pound pounds"),
        ("volume", 1, "ml millilitre millilitres milliliter milliliters"),
        ("volume", 10, "cl"),
        ("volume", 1000, "l lt ltr litre litres liter liters litro litros"),
        ("volume", 29.5735, "floz"),
        ("volume", 3785.41, "gal gallon gallons"),
        (
            "count",
            1,
            "pk pack packs ct count pc pcs piece pieces ea each er stk stuck units bags sh user users",
        ),
        ("count", 1, " ".join(name for name in _FORMS if name.endswith("s"))),
        ("count", 1, "nappies diapers"),
        ("count", 12, "dozen doz"),
        ("memory", 0.001, "mb"),
        ("memory", 1, "gb"),
        ("memory", 1000, "tb"),
        ("length", 0.1, "mm"),
        ("length", 1, "cm"),
        ("length", 100, "m meter meters metre metres"),
        ("length", 2.54, 'in inch inches " zoll'),
        ("length", 30.48, "ft foot feet"),
        ("share", 1, "% percent"),
        ("dose", 0.001, "mcg ug μg"),
        ("dose", 1, "mg"),
        ("grammage", 1, "gsm g/m2"),
        ("potency", 1, "iu"),
        ("age", 1, "yo yr yrs year years jahre ans"),
        ("voltage", 1, "v volt volts"),
        ("charge", 0.001, "mah"),
        ("charge", 1, "ah"),
        ("protection", 1, "spf"),
        ("power", 1, "w watt watts"),
        ("pixels", 1, "mp megapixel megapixels"),
    )
    for name in names.split()
}
AMOUNTS = ("mass", "volume", "count", "memory")
"""The dimensions in which a seller offers one product in several sizes."""
_CONVERTED = ("mass", "volume", "length", "memory")
TOLERANCE = 0.03
"""Labels round when they convert, as in 454 g for a pound."""

_NUMBER = r"\d+(?:\.\d+)?|\.\d+"
_UNIT = "|".join(sorted(map(re.escape, _UNITS), key=len, reverse=True))
# As in "4 x 100 g" or "100g x 4", but not in the model "XB-20W" or in "3 in 1".
_MEASURE = re.compile(
    rf"(?<![\w.])(?<![a-z]-)(?:(\d{{1,3}}(?:\.\d+)?) ?x ?)?({_NUMBER})[ -]?({_UNIT})"
    rf"(?: ?x ?(\d{{1,3}})\b(?!\.\d| ?(?:{_UNIT})(?!\w))|(?![^\W_])(?!(?<=in)[ -]1\b))"
)
_FRACTION = re.compile(rf"(?<![\w./])(?:(\d+)[ -])?(1?[13579])/(2|4|8|16|32)(?=[ -]?(?:{_UNIT})(?!\w))")
# Each begins with text that any match must hold, which is far quicker to look for than the pattern.
_REWRITES = [
    (needed, re.compile(pattern), replacement)
    for needed, pattern, replacement in (
        (",", r"(?<=[1-9]),(?=\d{3}(?!\d))", ""),
        (",", r"(?<=\d),(?=\d)", "."),
        (".", r"(?<![\d.])([1-9])\.(\d[05]0)(?= ?(?:g|mg|ml|iu)\b)", r"\1\2"),
        ("fl", r"\bfl\.? ?oz", "floz"),
        # Shops cut off a camera's fraction of a megapixel, and shorten a model's colour in two ways.
        (".", r"(?<=\d)\.\d(?= ?(?:mp|megapixels?)\b)", ""),
        ("blk", r"(?<=\d)[-/]?blk", "bk"),
        ("f", r"\b(?:spf|lsf) ?(\d+)", r"\1 spf "),
        ("old", r"(?<=\d)[ -]?(?:years?|yrs?)[ -]old\b", " yo"),
        ("%", r"(?<=%) ?(?:vol|abv)\b", ""),
        ("+", r"(?<=[^\W_])\+(?![^\W_])", " plus "),
        ("x", r'(?<=\d)( ?[cm]m|") ?x ?(?=\d)', r"\1 "),
        # A tyre's size and an oil's grade are no model numbers.
        ("w", r"\b(\d\d?)w-?([2-6]0)\b", r"\1 \2"),
        ("/", r"\b(\d{3})/(\d\d) ?z?r ?(\d\d)", r"\1 \2 \3"),
        ("twin", r"\btwin[ -]?pack\b", "2 pack"),
        ("x", rf"\b({'|'.join(sorted(_FORMS))}),? x ?(\d+)$", r"\2 pack \1"),
        # Chemists write "24s" for a pack, but a phone may be a "12s" too.
        ("s", rf"((?:mg|iu|{'|'.join(sorted(_FORMS))}),? )(\d{{1,3}})['’]?s\b", r"\1\2 pack"),
        ("", r"\b(?:pack|set|box|case|lot) (?:of|de) (\d+)", r"\1 pack"),
        ("", r"(?<![\w.])(?:x ?(\d{1,2})|(\d{1,2})er[ -]?pack)\b(?![.\d]| ?x)(?=\W*$)", r"\1\2 pack"),
        ("", r"(?<=[a-z])['’](?=[a-z])", ""),
    )
]
_SIGNS = str.maketrans(
    {
        "™": " ",
        "®": " ",
        "©": " ",
        "×": "x",
        "½": " 1/2",
        "¼": " 1/4",
        "¾": " 3/4",
        "”": '"',
        "″": '"',
        "ß": "ss",
        "œ": "oe",
    }
)
_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\d+\.\d+|[^\W_]+")
_PIECE = re.compile(r"[^\W_]+")
_CHUNK = re.compile(r"[^\W_]+(?:[-/.][^\W_]+)*")
_CAPITALS = re.compile(r"(?<![\w/-])(?:[B-DF-HJ-NP-TV-XZ][-/]?){6,}(?![\w/-])")
_NO_CODE = re.compile(r"\d+(?:p|i|k|x|x+l|v|hz|[mg]hz|[mg]bps|mah|rpm|bit|th|nd|rd|st)|\d+x\d+|(?:19|20)\d\d")
_FILLER = word_set(
    "a an and the of for with w in on by to de la le et und mit new flavour flavor flavoured flavored m f mf "
    "pack each ea bag tm"
)
_MARK = re.compile(r"\d+(?:\.\d+)?(?:[a-z]\b)?|(?<![\w.&])(?![xn]\b|w/)[a-z](?![\w.&])")
_NONE: frozenset[str] = frozenset()
SHORTEST_CODE = 4


class Description(NamedTuple):
    words: tuple[str, ...]
    """In order, without the sizes and the words that say nothing."""
    codes: tuple[str, ...]
    """What may be model numbers, without their punctuation."""
    sizes: tuple[tuple[str, float], ...]
    """Each is a dimension and an amount."""
    forms: frozenset[str]
    """Such as tablet or can."""
    marks: frozenset[str]
    """The numbers and lone letters that are in no size, such as a vintage or the D of a vitamin."""
    joined: str
    """Every word and size, with nothing between them."""
    spaced: str
    """The same, with spaces."""


def describe(text: str) -> Description:
    # Among small letters, capitals with no vowel are a model number too.
    lettered = (
        [] if text.isupper() else [re.sub("[-/]", "", code).lower() for code in _CAPITALS.findall(text)]
    )
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", html.unescape(text).lower().translate(_SIGNS)))
    text = _FRACTION.sub(lambda found: str(int(found[1] or 0) + int(found[2]) / int(found[3])), text)
    for needed, pattern, replacement in _REWRITES:
        if needed in text:
            text = pattern.sub(replacement, text)
    sizes: list[tuple[str, float]] = []

    def take(found: re.Match[str]) -> str:
        dimension, amount = _UNITS[found[3]]
        sizes.append((dimension, float(found[2]) * amount))
        if pieces := found[1] or found[4]:
            sizes.append(
                (dimension, float(pieces) * amount) if dimension == "length" else ("count", float(pieces))
            )
        return " "

    rest = _MEASURE.sub(take, text)
    words = tuple(dict.fromkeys(_FORMS.get(w) or _stem(w) for w in _WORD.findall(rest) if w not in _FILLER))
    chunks = ("".join(filter(str.isalnum, chunk)) for chunk in _CHUNK.findall(rest) if not chunk.isalpha())
    codes = tuple(dict.fromkeys([*filter(_is_code, chunks), *lettered]))
    pieces = _PIECE.findall(text)
    return Description(
        words,
        codes,
        sizes=tuple(sorted(set(sizes) - {("count", 1)})),
        forms=frozenset(_FORMS[piece] for piece in pieces if piece in _FORMS) or _NONE,
        marks=frozenset(mark.removesuffix(".0") for mark in _MARK.findall(rest)) or _NONE,
        joined="".join(pieces),
        spaced=" ".join(pieces),
    )


def spells(description: Description, code: str) -> bool:
    """Whether whole words make up the code, however they are spaced. "X 10" does not spell "X100"."""
    if code not in description.joined:
        return False
    pieces = description.spaced.split()
    return any(code in accumulate(pieces[start:]) for start in range(len(pieces)))


@functools.lru_cache(maxsize=2**16)
def _stem(word: str) -> str:
    """Singular and plural become one."""
    if not word.isalpha() or len(word) < 4:
        return word
    return (
        re.sub(r"(?<=[^aeiou])(?:ies|ie)$", "y", word)
        if word.endswith(("ies", "ie"))
        else re.sub(r"(?<=o)es$|(?<=[cs]h)es$|(?<![su])s$", "", word)
    )


def _is_code(chunk: str) -> bool:
    digits = sum(map(str.isdigit, chunk))
    spelt = re.fullmatch(r"\d{1,2}[a-z]{4,}", chunk)
    return len(chunk) >= SHORTEST_CODE and digits > 0 and not spelt and not _NO_CODE.fullmatch(chunk)


def size_terms(description: Description) -> list[str]:
    """The sizes as words to search for. Neighbouring amounts mostly get the same one."""
    steps = ((d, round(math.log(amount) / TOLERANCE) if amount else 0) for d, amount in description.sizes)
    return [f"{dimension}={step}" for dimension, step in steps]


def differing_sizes(one: Description, other: Description) -> set[str]:
    """The dimensions in which each states a figure that the other does not, as 4 x 30 mm and 4 x 40 mm do."""
    differing = set()
    for dimension in {d for d, _ in one.sizes} & {d for d, _ in other.sizes}:
        own, theirs = ([amount for d, amount in each.sizes if d == dimension] for each in (one, other))
        tolerance = TOLERANCE if dimension in _CONVERTED else 1e-9
        close = [[math.isclose(a, b, rel_tol=tolerance) for a in own] for b in theirs]
        if all(map(any, close)) or all(map(any, zip(*close, strict=True))):
            continue
        # 400 g may be 4 x 100 g.
        totals = (
            dict(each.sizes).get("count", 1) * max(amounts) for each, amounts in ((one, own), (other, theirs))
        )
        if (
            dimension not in AMOUNTS[:2]
            or any(map(any, close))
            or not math.isclose(*totals, rel_tol=TOLERANCE)
        ):
            differing.add(dimension)
    return differing


def stated_amounts(description: Description) -> frozenset[str]:
    return frozenset(dimension for dimension, _ in description.sizes if dimension in AMOUNTS)


@functools.lru_cache(maxsize=2**18)
def same_word(one: str, other: str) -> bool:
    """Whether one is the other shortened, as "choc" or "strwbry" is, or has one slip of typing."""
    short, long = sorted((one, other), key=len)
    if short[0] != long[0] or len(short) < 3 or not (short.isalpha() and long.isalpha()):
        return False
    if long.endswith("less") != short.endswith("less"):
        return False
    letters = iter(long)
    without_vowels = not re.search("[aeiou]", short[1:]) and all(letter in letters for letter in short)
    if without_vowels or (long.startswith(short) and len(long) - len(short) != 1):
        return True
    return len(long) >= 6 and not _less_one_letter(short).isdisjoint(_less_one_letter(long))


def _less_one_letter(word: str) -> set[str]:
    return {word, *(word[:n] + word[n + 1 :] for n in range(len(word)))}
