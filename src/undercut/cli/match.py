"""`undercut match`: which products of different sellers are the same."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from undercut.cli import options as shared
from undercut.cli.console import print_warning, progress_bars
from undercut.cli.options import argument, option, reading_options
from undercut.core.errors import InputError
from undercut.core.text import as_arguments, count, printable

SELLERS_SHOWN = 12


@reading_options
def match(
    files: Annotated[list[Path], argument("FILE...", "Files of prices, or lists of products.")],
    reading: dict[str, Any],
    out: Annotated[
        Path | None, option("FILE.csv", "The file of matches. Its yes and no rows are kept.  [required]")
    ] = None,
    name: Annotated[
        list[str] | None, option("COLUMN", "A column that describes the product. May be repeated.")
    ] = None,
    barcode: Annotated[list[str] | None, option("COLUMN", "A column of barcodes. May be repeated.")] = None,
    products: Annotated[
        Path | None, option("FILE", "Earlier matches, whose yes and no rows are kept.")
    ] = None,
    config: shared.Config = None,
) -> None:
    """Propose which products of different sellers are the same, for you to review."""
    if out is None:
        raise InputError("Say where the matches should go, with --out matches.csv.", code="no_output_file")
    import polars as pl

    from undercut.api.match import find_matches, with_config
    from undercut.panel.table import shorten

    own = {"out": out, "name": name or None, "barcode": barcode or None, "products": products}
    with progress_bars() as progress:
        matches, catalogue = find_matches(files, with_config(config, reading | own), progress, print_warning)
    status = pl.col("status")
    sellers = (
        catalogue.frame.join(matches, ["seller", "product"], how="left")
        .group_by("seller")
        .agg(pl.len(), joined=status.is_in(["sure", "yes"]).sum(), review=(status == "review").sum())
        .sort("len", "seller", descending=[True, False])
    )
    lines = [f"Wrote {count(matches['item'].n_unique(), 'item')} to {out}.", ""]
    lines.append(f"  {'seller':<30}{'products':>10}{'matched':>10}{'to review':>11}")
    for seller, products_sold, joined, review in sellers.head(SELLERS_SHOWN).iter_rows():
        lines.append(f"  {shorten(seller, 28):<30}{products_sold:>10,}{joined:>10,}{review:>11,}")
    if sellers.height > SELLERS_SHOWN:
        lines.append(f"  and {count(sellers.height - SELLERS_SHOWN, 'more seller')}")
    lines += ["", "Next"]
    if sellers["review"].sum():
        lines.append(
            "  Where the status is review, change it to yes or no. Until then, those rows are not used."
        )
    typed = reading | ({"config": config} if config else {}) | {"products": out, "out": "audit"}
    lines.append(f"  undercut audit {shlex.join(map(str, files))} {as_arguments(typed)}")
    print(printable("\n".join(lines)))
