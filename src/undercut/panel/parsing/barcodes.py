"""Barcodes, which spreadsheets take for numbers: they lose their leading zeros, or their last digits."""

import re
from decimal import Decimal

from stdnum import ean, isbn

from undercut.panel.parsing.names import Names
from undercut.panel.parsing.rows import SERIES, Rows

LONGEST = 14
SURELY_A_BARCODE = 11
"""With this many digits, a wrong check digit is more likely an invented code than a coincidence."""

_DIGITS = re.compile(r"(\d{7,14})(?:\.0)?")
_EXPONENT = re.compile(r"\d(?:[.,](\d+))?E\+?(0?[7-9]|[12]\d)", re.IGNORECASE)
_PADDED = re.compile(r"\d{6}0{6,8}")


def barcode(text: str) -> str | None:
    """The code in its 14-digit form, if the text is a UPC, EAN or ISBN-13, with or without its zeros."""
    digits = _DIGITS.fullmatch(ean.compact(text))
    if not digits or not int(digits[1]):
        return None
    code = digits[1].zfill(LONGEST)
    return code if len(digits[1]) >= SURELY_A_BARCODE or ean.is_valid(code) else None


def is_rounded(text: str) -> bool:
    """As in 4.00988E+12, which stands for ten million codes."""
    parts = _EXPONENT.fullmatch(text)
    return bool(parts and (parts[1] or "+" in text) and len(parts[1] or "") < int(parts[2]))


def restore_codes(rows: Rows) -> None:
    """Refuse names that have lost digits, and join the spellings of one product's barcode."""
    for name in (name for name in SERIES if name in rows.names):
        names = rows.names[name]
        codes = [label for label in names.labels if label[:1].isdigit()]
        rounded = set(filter(is_rounded, codes))
        # Formatting a rounded code as a number fills it up with zeros.
        padded = {code for code in codes if _PADDED.fullmatch(code) and not ean.is_valid(code.zfill(LONGEST))}
        rounded |= padded if name == "product" and len(padded) > max(1, len(codes) / 2) else set()
        problem = (
            "is a code that a spreadsheet has rounded, so different {field}s would be taken for one. "
            "Export the file again, with this column formatted as text."
        )
        if rounded:
            rows.refuse(names.among(rounded), name, problem, code="rounded_code", field=name)
        if name == "product" and codes:
            _join_spellings(rows, names, codes)


def _join_spellings(rows: Rows, names: Names, codes: list[str]) -> None:
    digits = {
        c: f"{Decimal(c.replace(',', '.')).normalize():f}" if _EXPONENT.fullmatch(c) else c for c in codes
    }
    alike: dict[str, list[str]] = {}
    for label, code in digits.items():
        alike.setdefault(re.sub(r"[ -]|\.0$", "", code).lstrip("0"), []).append(label)
    usual: dict[str, str] = {}
    for labels in (labels for labels in alike.values() if labels[1:]):
        if any(barcode(digits[label]) or isbn.is_valid(digits[label]) for label in labels):
            usual |= dict.fromkeys(labels, max(labels, key=lambda label: (label.isdigit(), len(label))))
    if usual:
        changed = names.among({label for label, chosen in usual.items() if label != chosen})
        rows.enter("repaired", "barcode written another way, as without its leading zeros", changed)
        rows.names["product"] = names.renamed(lambda label: usual.get(label, label))
