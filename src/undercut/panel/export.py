"""CSV that is harmless in a spreadsheet, and that reads back to the same values."""

import codecs
import re
import secrets
from contextlib import suppress
from pathlib import Path

import polars as pl

from undercut.core.errors import InputError
from undercut.panel.model import Panel

# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
# Text that already looks guarded is guarded again, so that the reader can always take one apostrophe off.
_FORMULA = r"'*\s*[=+\-@\t\r]"
_TEXT = (pl.String, pl.Enum, pl.Categorical)
_GUARDED = re.compile(f"'(?={_FORMULA})")
_HEADER = re.compile(rb"(time|period),seller,price,market,product,owner[,\n]")

# Period numbers from here on would be read back as a spreadsheet's dates under the title "time".
_LOOK_LIKE_DATES = 20_000


def write_csv(frame: pl.DataFrame) -> bytes:
    text = [name for name, kind in frame.schema.items() if isinstance(kind, _TEXT)]
    guarded = frame.with_columns(
        frame[name].cast(pl.String).str.replace(f"^({_FORMULA})", "'$1") for name in text
    )
    guarded = guarded.rename(guard)
    data = guarded.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S%.fZ").encode()
    # Without the mark, Excel takes UTF-8 for the local code page.
    return data if data.isascii() else codecs.BOM_UTF8 + data


def guard(text: str) -> str:
    """What `write_csv` does to one cell."""
    return "'" + text if re.match(_FORMULA, text) else text


def unguard(text: str) -> str:
    """Undo what `write_csv` does to a cell that looks like a formula."""
    return text[1:] if _GUARDED.match(text) else text


def export_frame(panel: Panel) -> pl.DataFrame:
    """The panel as one table, with the sellers' places and with periods as numbers."""
    first = ("time", "seller", "price")
    frame = panel.frame.select(*first, pl.exclude(first))
    if panel.locations is not None:
        places = panel.locations.with_columns(pl.col("seller").cast(frame.schema["seller"]))
        frame = frame.join(places, on="seller", how="left", maintain_order="left")
    if panel.clock == "periods":
        frame = frame.with_columns(pl.col("time").dt.epoch("d"))
        if (frame["time"] >= _LOOK_LIKE_DATES).any():
            frame = frame.rename({"time": "period"})
    return frame


def export_panel(panel: Panel) -> bytes:
    return write_csv(export_frame(panel))


def may_replace(path: Path) -> bool:
    """Whether the file is empty, or starts as every export does."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                start = stream.read(100).removeprefix(codecs.BOM_UTF8)
            return not start or _HEADER.match(start) is not None
    return False


def save(path: Path, data: bytes) -> None:
    """All or nothing, so that a full disk leaves no half of a table."""
    draft = path.parent / f".{secrets.token_hex(8)}"
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise InputError(
            "{file}: cannot be written ({cause}). Check the folder.",
            code="unwritable",
            file=str(path),
            cause=error.strerror,
        ) from None
