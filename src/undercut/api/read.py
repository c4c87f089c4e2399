"""Reading prices from Python."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from undercut.panel.model import Panel, SideTable
from undercut.panel.options import ReadOptions
from undercut.panel.products import join_products
from undercut.panel.read import read_panel
from undercut.panel.side import options_for_prices, read_costs, read_decisions, read_features, read_products

SIDE_READERS = {
    "products": read_products,
    "costs": read_costs,
    "decisions": read_decisions,
    "features": read_features,
}


def read_prices(data: Any, *, sellers: Any = None, products: Any = None, **options: Any) -> Panel:
    """Read a path, several paths, or a polars or pandas frame into the tidy panel.

    The keywords are the command line's reading options, such as `seller="Address", fill_down=True`.
    The result's `frame` is a polars frame, and its `reading` accounts for every row that was left out.
    Raises `InputError`, with the cause and the remedy, when the data cannot be read.
    """
    return read_inputs(data, ReadOptions.parse(options), {"sellers": sellers, "products": products})[0]


def read_inputs(
    data: Any, options: ReadOptions, side: Mapping[str, Any]
) -> tuple[Panel, dict[str, SideTable]]:
    """The panel, with its products joined, and the table of each side file but the list of sellers."""
    panel = read_panel(data, options_for_prices(options, side.get("costs")), side.get("sellers"))
    tables, taken = {}, panel.sources
    for role, reader in SIDE_READERS.items():
        if side.get(role) is not None:
            # Each reader gives its file a name that no earlier source has.
            table = tables[role] = reader(side[role], options, replace(panel, sources=taken))
            taken = (*taken, *filter(None, [table.source]))
            panel = join_products(panel, table) if role == "products" else panel
    return panel, tables
