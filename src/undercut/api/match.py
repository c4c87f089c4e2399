"""Matching rivals' products from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from undercut.api.audit import merge_config
from undercut.api.job import Warn, given, ignore_warning
from undercut.api.read import Names, assign_roles
from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.runner import Progress, silent
from undercut.evidence.log import PathLike
from undercut.panel.export import save, write_csv
from undercut.panel.formats.files import list_tables
from undercut.panel.matching.catalogue import MatchOptions, ProductList, read_catalogue
from undercut.panel.matching.propose import propose
from undercut.panel.options import ReadOptions
from undercut.panel.roles import own_options_offered
from undercut.panel.side_tables.products import MATCH_COLUMNS, read_decided
from undercut.panel.vocabulary import key


def match_products(
    data: Any,
    *,
    name: Names | None = None,
    barcode: Names | None = None,
    products: Any = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
    **reading: Any,
) -> pl.DataFrame:
    """Propose which products of different sellers are the same thing, as `undercut match` does.

    The frame has `seller`, `product`, `item`, `score` and `status`, which is "sure" or "review". Give it to
    an audit as `products`, with "review" changed to "yes" wherever you agree.

    Args:
        data: A path or a polars or pandas frame, or a list of them. Times and prices are optional.
        name: The columns that describe a product. Default: those titled name, brand, model, size and so on.
        barcode: The columns of barcodes. Default: those titled barcode, ean, upc or gtin.
        products: A path or a frame of earlier matches. Its "yes" and "no" rows are kept.
        config: An audit's TOML file, for its reading options. A keyword overrides it.
        out: A CSV file to write. If it holds earlier matches, its "yes" and "no" rows are kept.
        progress: Is called with a stage's name, the tasks done and the tasks in all.
        warn: Is called with each warning.
        reading: Any keyword of `read_prices`, such as `seller="Shop"`.

    Raises:
        InputError: On bad input, with the cause and the remedy.
    """
    options = given(locals() | reading, "data", "config", "reading")
    return find_matches(data, with_config(config, options), progress or silent, warn or ignore_warning)[0]


def with_config(config: PathLike | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Of an audit's settings, only those for reading apply. Its list of products may not exist yet."""
    stored = merge_config(config, {})
    earlier = "products" in stored and stored["products"].exists()
    kept = {key: value for key, value in stored.items() if key in ReadOptions.model_fields}
    typed = {key: value for key, value in options.items() if value is not None}
    return kept | ({"products": stored["products"]} if earlier else {}) | typed


def find_matches(
    data: Any, options: Mapping[str, Any], progress: Progress, warn: Warn
) -> tuple[pl.DataFrame, ProductList]:
    rest = dict(options)
    out, earlier = rest.pop("out", None), rest.pop("products", None)
    data, reading, side = assign_roles(data, MatchOptions.parse(rest), {"products": earlier})
    assert isinstance(reading, MatchOptions)
    decided = pl.DataFrame(schema=MATCH_COLUMNS)
    if out is not None and _holds_matches(Path(out)):
        decided = read_decided(out, ReadOptions())
    if "products" in side:
        brought = read_decided(side["products"], reading)
        decided = pl.concat([decided, brought.join(decided, ["seller", "product"], how="anti")])
    progress("Reading", 0, 1)
    with own_options_offered(data):
        catalogue = read_catalogue(data, reading)
    progress("Reading", 1, 1)
    for warning in catalogue.warnings:
        warn(warning)
    matches = propose(catalogue.frame, decided, progress)
    if out is not None:
        save(Path(out), write_csv(matches))
    return matches, catalogue


def _holds_matches(path: Path) -> bool:
    """False if there is nothing to lose. Any other file is refused, so that it is not overwritten."""
    if path.suffix.lower() != ".csv":
        raise InputError(
            "{file}: {option} names a CSV file, such as matches.csv.",
            code="export_not_csv",
            file=str(path),
            option=Option("out"),
        )
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return False
    (listed, *_) = list_tables(path, ReadOptions())
    if listed.table is None or set(map(key, listed.table.header)) != set(MATCH_COLUMNS):
        raise InputError(
            "{file}: has other columns than a file of matches, so it will not be overwritten. "
            "Give {option} another name. To keep its decisions, give it as {products}.",
            code="would_overwrite",
            file=str(path),
            option=Option("out"),
            products=Option("products"),
        )
    return True
