"""Reading prices from Python."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from undercut.core.errors import InputError
from undercut.panel.level_files import LEVEL_READERS, controls_among_costs, join_controls
from undercut.panel.model import Panel, SideTable
from undercut.panel.options import ReadOptions
from undercut.panel.products import join_products
from undercut.panel.read import read_panel
from undercut.panel.side import options_for_prices, read_costs, read_decisions, read_features, read_products

# Products come first, so that costs may name the items.
SIDE_READERS = {
    "products": read_products,
    "costs": read_costs,
    "decisions": read_decisions,
    "features": read_features,
    **LEVEL_READERS,
}


def read_prices(data: Any, *, sellers: Any = None, products: Any = None, **options: Any) -> Panel:
    """Read a path, several paths, or a polars or pandas frame into the tidy panel.

    The keywords are the command line's reading options, such as `seller="Address", fill_down=True`.
    The result's `frame` is a polars frame, and its `reading` accounts for every row that was left out.
    Raises `InputError`, with the cause and the remedy, when the data cannot be read.
    """
    return read_inputs(data, ReadOptions.parse(options), {"sellers": sellers, "products": products})[0]


def read_inputs(
    data: Any,
    options: ReadOptions,
    side: Mapping[str, Any],
    audited: Callable[[Panel], Panel] = lambda panel: panel,
) -> tuple[Panel, dict[str, SideTable]]:
    """The panel, with its products joined, and the table of each side file but the list of sellers.

    `audited` keeps the part of the panel that a deflator and taxes must cover.
    """
    panel = _with_controls(data, options, side.get("costs"), side.get("sellers"))
    tables, taken = {}, panel.sources
    for role, reader in SIDE_READERS.items():
        if side.get(role) is not None:
            # Each reader gives its file a name that no earlier source has.
            prices = audited(panel) if role in ("deflator", "taxes") else panel
            table = tables[role] = reader(side[role], options, replace(prices, sources=taken))
            taken = (*taken, *filter(None, [table.source]))
            panel = join_products(panel, table) if role == "products" else panel
    return panel, tables


def _with_controls(data: Any, options: ReadOptions, costs: Any, sellers: Any) -> Panel:
    """A control may be a column of the costs, if the prices lack it."""
    for_prices = options_for_prices(options, costs)
    try:
        return read_panel(data, for_prices, sellers)
    except InputError:
        if not (elsewhere := controls_among_costs(costs, options)):
            raise
    own = tuple(name for name in options.control if name not in elsewhere)
    panel = read_panel(data, for_prices.model_copy(update={"control": own}), sellers)
    return join_controls(panel, costs, elsewhere, options)
