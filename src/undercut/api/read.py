"""Reading prices from Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.base import Source
from undercut.core.runner import Progress, silent
from undercut.panel.formats.inputs import InputFile
from undercut.panel.model import Panel, SideTable
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.panel.roles import assign_roles as assign_roles
from undercut.panel.roles import own_options_offered
from undercut.panel.side_tables.costs import (
    controls_among_costs,
    join_controls,
    options_for_prices,
    read_costs,
)
from undercut.panel.side_tables.level import LEVEL_READERS
from undercut.panel.side_tables.pricing_model import read_decisions, read_features
from undercut.panel.side_tables.products import join_products, read_products

Names = str | Sequence[str]

# Products come first, so that costs may name the items.
SIDE_READERS = {
    "products": read_products,
    "costs": read_costs,
    "decisions": read_decisions,
    "features": read_features,
    **LEVEL_READERS,
}
SIDE_FILES = ("sellers", *SIDE_READERS)


class Inputs(NamedTuple):
    """The panel, with its products joined, and the table of each side file but the list of sellers."""

    panel: Panel
    tables: dict[str, SideTable]

    @property
    def messages(self) -> tuple[Message, ...]:
        return sum((table.messages for table in self.tables.values()), self.panel.messages)

    @property
    def warnings(self) -> tuple[Message, ...]:
        return sum((table.warnings for table in self.tables.values()), self.panel.warnings)

    @property
    def sources(self) -> tuple[Source, ...]:
        return (*self.panel.sources, *(table.source for table in self.tables.values() if table.source))

    def file_names(self, with_sellers: bool) -> dict[str, Any]:
        """The sources' names by role, as a result records them. `locate_files` is the reverse."""
        prices = [source.name for source in self.panel.sources]
        side = {role: table.source.name for role, table in self.tables.items() if table.source}
        if with_sellers:
            side["sellers"] = prices.pop()
        return {**side, "prices": prices}


def read_prices(
    data: Any,
    *,
    time: str | None = None,
    seller: str | None = None,
    price: Names | None = None,
    product: str | None = None,
    market: str | None = None,
    owner: str | None = None,
    label: str | None = None,
    cost: str | None = None,
    quantity: str | None = None,
    dispersion: str | None = None,
    control: Names | None = None,
    instrument: Names | None = None,
    only: Names | Mapping[str, Any] | None = None,
    wide: bool | None = None,
    columns: Names | None = None,
    seller_from_filename: bool | None = None,
    time_from_filename: bool | None = None,
    fill_down: bool | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    repeated_hour: str | None = None,
    independent: Names | None = None,
    ignore_case: bool | None = None,
    keep_outliers: bool | None = None,
    sheet: Names | int | None = None,
    encoding: str | None = None,
    seller_name: str | None = None,
    table: Mapping[str, Mapping[str, Any]] | None = None,
    sellers: Any = None,
    products: Any = None,
    **unknown: Any,
) -> Panel:
    """Read prices into the tidy panel. Its `frame` holds them, and its `reading` every row left out.

    Columns with their usual names, or obvious synonyms, need no keyword.

    Args:
        data: A path or a polars or pandas frame, or a list of them.
        time: The column of dates, times or numbered periods.
        seller: The column that names an outlet.
        price: The price column. Several columns are several products.
        product: The column that names a product.
        market: The column that names a market. With none, the file is one market.
        owner: The column that names a seller's firm.
        label: The column with the name to show for a seller.
        cost: The column of unit costs.
        quantity: The column of units sold.
        dispersion: For averages: the column of standard deviation over mean price.
        control: Columns that shift demand or cost, such as a promotion.
        instrument: Columns that shift cost but not demand.
        only: Keep matching rows: "product=E10", or {"product": "E10"}.
        wide: There is one column for each seller.
        columns: Names for a file with no header.
        seller_from_filename: There is one file for each seller.
        time_from_filename: There is one file for each day or hour, named after it.
        fill_down: A blank cell repeats the one above, but for the price.
        timezone: The zone of times that name none. Default: UTC.
        date_order: "dmy", "mdy" or "ymd", where dates are ambiguous.
        decimal: "point" or "comma", where numbers are ambiguous.
        repeated_hour: "first" or "second", for times in the hour that repeats when clocks go back.
        independent: Owner names that mean "no owner", such as "Independent".
        ignore_case: Names that differ only in letter case are one name.
        keep_outliers: Keep prices that look like errors.
        sheet: The sheets of a workbook to read.
        encoding: The files' text encoding, such as "cp1252".
        seller_name: Every row belongs to the seller of this name.
        table: Each table's own keywords and role, by its name: {"rivals.csv": {"seller": "Shop"},
            "book.xlsx/Wholesale": {"role": "costs"}}. Frames in a list are "frame 1", "frame 2" and so on.
        sellers: A path or a frame of owners, markets and coordinates, by seller.
        products: A path or a frame of rivals' names for one item: product, item.
        unknown: Any other keyword is refused, with the nearest known one.

    Raises:
        InputError: When the data cannot be read, with the cause and the remedy.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    reading = {name: given[name] for name in ReadOptions.model_fields if name in given} | unknown
    return read_inputs(data, ReadOptions.parse(reading), {"sellers": sellers, "products": products}).panel


def read_inputs(
    data: Any,
    options: ReadOptions,
    side: Mapping[str, Any],
    audited: Callable[[Panel], Panel] = lambda panel: panel,
    progress: Progress = silent,
) -> Inputs:
    """`audited` keeps the part of the panel that a deflator and taxes must cover."""
    data, options, side = assign_roles(data, options, side)
    with own_options_offered(data):
        panel = _with_controls(data, options, side.get("costs"), side.get("sellers"), progress)
    tables, taken = {}, panel.sources
    for role, reader in SIDE_READERS.items():
        if side.get(role) is not None:
            # Each reader gives its file a name that no earlier source has.
            prices = audited(panel) if role in ("deflator", "taxes") else panel
            table = tables[role] = reader(side[role], options, replace(prices, sources=taken))
            taken = (*taken, *filter(None, [table.source]))
            panel = join_products(panel, table) if role == "products" else panel
    return Inputs(panel, tables)


def locate_files(
    names: Mapping[str, Any], paths: Mapping[str, Path]
) -> tuple[list[InputFile], dict[str, InputFile]]:
    """The files of prices and the side files that a result `names`, given the path of each source.

    A file's name can set its seller or its time, so one that was moved or renamed is read under its old name.
    """
    side = {role: InputFile(paths[names[role]], names[role]) for role in SIDE_FILES if role in names}
    return [InputFile(paths[name], name) for name in names["prices"]], side


def _with_controls(data: Any, options: ReadOptions, costs: Any, sellers: Any, progress: Progress) -> Panel:
    """A control may be a column of the costs, if the prices lack it."""
    for_prices = options_for_prices(options, costs)
    try:
        return read_panel(data, for_prices, sellers, progress)
    except InputError:
        if not (in_costs := controls_among_costs(costs, options)):
            raise
    own = tuple(name for name in options.control if name not in in_costs)
    panel = read_panel(data, for_prices.model_copy(update={"control": own}), sellers, progress)
    return join_controls(panel, costs, in_costs, options)
