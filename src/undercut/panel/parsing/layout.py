"""The layout of a price table: long, or with a column for each product, seller or date."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

import numpy as np
import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message, Option, Remedy
from undercut.core.results.base import SampleRow
from undercut.panel import limits
from undercut.panel.batches import Batch, BatchedFrame, StoredFrame, as_text, in_memory, untyped
from undercut.panel.dates import DAY_ZERO, MIDNIGHT, looks_like_date
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing import columns
from undercut.panel.parsing.cells import LABEL, ONLY, SAMPLES_A_REASON, TITLE, UNUSED, Cells, ReadingLog
from undercut.panel.parsing.columns import Mapped, clock_column, own_times, recognise_time, time_in_name
from undercut.panel.table import (
    INNER,
    OUTER,
    ROW,
    RawTable,
    check_lengths,
    listing,
    shorten,
)
from undercut.panel.vocabulary import OWN_WORDS, PLACE, SHARED_COST_WORDS, key, mentions

NAMED_FIELDS = ("time", "seller", "product", "market", "owner", "cost", "quantity", "dispersion")
MOST_WARNINGS = 3

Frame = TypeVar("Frame", bound=Batch)

_SUMMARY = re.compile(r"\b(average|mean|median|total|min|max|minimum|maximum)\b", re.IGNORECASE)

_TOTALS = re.compile(r"\s*(grand )?(totals?|sum|average):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    mapped: Mapped
    prices: tuple[str, ...]
    across: str | None
    """With several columns of prices, the field that their titles give."""
    tested: dict[str, str]
    """The column for each key of the `only` option that this table has."""
    times: tuple[str, ...] = ()
    """The time of each column of prices, where they differ."""
    time_note: Message | None = None
    """Set where the time of each change was chosen over another column of times."""
    warnings: tuple[Message, ...] = ()
    owned: dict[str, str] = field(default_factory=dict)
    """For a field that is true of one column of prices alone, that column."""

    def used(self) -> set[str]:
        return {*self.prices, *self.times, *self.tested.values(), *columns.used_titles(self.mapped)}

    def unused(self, table: RawTable) -> list[str]:
        used = self.used()
        return [title for title in table.header if title not in used]

    def origins(self) -> dict[str, str]:
        origins = {name: " + ".join(titles) for name, titles in self.mapped.items()}
        lists = {"price": self.prices, "time": self.times}
        return origins | {name: shorten(", ".join(titles), 200) for name, titles in lists.items() if titles}


def find_layout(table: RawTable, options: ReadOptions, listed_fields: Collection[str] = ()) -> Layout:
    """`listed_fields` are the fields that the list of sellers supplies."""
    return _layout(table, options.for_table(table.name), listed_fields)


def _layout(table: RawTable, options: ReadOptions, listed_fields: Collection[str]) -> Layout:
    supplied = {*listed_fields, *options.fields_without_a_column()}
    mapped = _named_fields(table, options, supplied)
    prices = tuple(dict.fromkeys(columns.require_named(table, "price", name)[0] for name in options.price))
    wanted = ("seller", "price", *NAMED_FIELDS[2:5])
    columns.recognise(table, [name for name in wanted if name not in supplied], mapped, prices)
    warnings = _recognise_extras(table, mapped, supplied, prices)
    tested = {key(name): title for name in options.conditions() if (title := columns.named(table, name))}
    prices = prices or mapped.pop("price", ())
    layout = Layout(mapped, prices, "product" if prices[1:] else None, tested, warnings=warnings)
    layout = _with_last_level(table, _with_times(table, layout, options), supplied)
    _check_hidden_names(table, layout, options)
    return _with_own_amounts(
        table, _checked(table, _with_wide_prices(table, layout, options), options), options
    )


def _check_hidden_names(table: RawTable, layout: Layout, options: ReadOptions) -> None:
    """In nested JSON, a list's field hides its record's of the same name, which may be the one meant."""
    known = list(
        dict.fromkeys(t for name in ("market", "product", "seller") for t in layout.mapped.get(name, ()))
    )
    for name, (title, *_) in layout.mapped.items():
        outer = OUTER + title
        hides = title in known and outer in table.header and outer not in layout.used()
        hides = hides and not str(getattr(options, name, None)).startswith(INNER)
        if not hides or table.rows[outer].n_unique() < 2:
            continue
        product = list(layout.mapped.get("product", ())) if name == "seller" else []
        names_product = bool(product) and title not in product and _follows_from(table, title, product)
        if names_product or not _follows_from(table, outer, known):
            raise InputError(
                "{file}: '{column}' is both in the records ({outer}) and in the lists within them ({inner}). "
                "{remedy}",
                code="ambiguous_column",
                file=table.name,
                column=title,
                outer=listing(table.rows[outer].drop_nulls().unique(maintain_order=True).head(2)),
                inner=listing(table.rows[title].drop_nulls().unique(maintain_order=True).head(2)),
                remedy=Remedy(
                    "Choose with {first} or {second}.",
                    code=f"set_{name}",
                    first=Option(name, value=outer),
                    second=Option(name, value=INNER + title),
                ),
            )


def _with_own_amounts(table: RawTable, layout: Layout, options: ReadOptions) -> Layout:
    """Beside several columns of prices, one column of sales or costs cannot be true of them all.

    It goes to the seller whose title says that it is the user's own. A cost is shared if its title says so,
    or if the user named it and no column is their own.
    """
    if layout.across not in ("seller", "product") or not layout.prices[1:]:
        return layout
    ours = [title for title in layout.prices if layout.across == "seller" and mentions(title, OWN_WORDS)]
    mapped, warnings = dict(layout.mapped), list(layout.warnings)
    owned: dict[str, str] = {}
    for name in [name for name in ("cost", "quantity") if name in mapped]:
        title = mapped[name][0]
        private = name == "quantity" or mentions(title, OWN_WORDS)
        if not private and (mentions(title, SHARED_COST_WORDS) or (options.cost and not ours)):
            continue
        if len(ours) == 1:
            owned[name] = ours[0]
            continue
        del mapped[name]
        shared = advice("If all share this cost, name it with {cost}.") if not private else ""
        warnings.append(
            Message(
                "{file}: the column '{column}' was not used, since nothing says which {field} it belongs to. "
                "To use it, give a row to each {field}. {shared}",
                code="amount_of_unknown_owner",
                file=table.name,
                column=title,
                field=layout.across,
                shared=shared,
            )
        )
    return replace(layout, mapped=mapped, warnings=tuple(warnings), owned=owned)


def _recognise_extras(
    table: RawTable, mapped: Mapped, supplied: Collection[str], prices: Sequence[str]
) -> tuple[Message, ...]:
    """Prices can be read without these fields, so doubt about one is only a warning."""
    warnings = []
    for name in (name for name in (*NAMED_FIELDS[5:], *PLACE) if name not in supplied):
        try:
            columns.recognise(table, [name], mapped, prices)
        except InputError as doubt:
            warnings.append(doubt.message.followed_by("None was used."))
    if not all(name in mapped for name in PLACE):
        for name in PLACE:
            mapped.pop(name, None)
    return tuple(warnings)


def _with_times(table: RawTable, layout: Layout, options: ReadOptions) -> Layout:
    mapped = dict(layout.mapped)
    if not (options.needs_history or options.wide):
        return layout
    if options.time_from_filename:
        return replace(layout, mapped=mapped | clock_column(table, layout.unused(table)))
    if times := own_times(table, mapped, layout.prices):
        mapped.pop("time", None)
        note = Message("Each price has its own time: {columns}.", code="own_times", columns=listing(times))
        return replace(layout, mapped=mapped, times=times, time_note=note)
    return replace(layout, mapped=mapped, time_note=recognise_time(table, mapped, layout.prices))


def _with_last_level(table: RawTable, layout: Layout, supplied: Collection[str]) -> Layout:
    """With one level of keys named as the sellers or the products, a lone other level is the other."""
    whole = "key" in table.levels and "key" in layout.used()
    left = [title for title in table.levels if not whole and title not in layout.used()]
    left = [title for title in left if title != "key" or not table.levels[1:]]
    lacking = [name for name in ("seller", "product") if name not in (*layout.mapped, *supplied)]
    if len(left) != 1 or len(lacking) != 1 or len(table.levels) == 1:
        idle = (_unused_level(table, title) for title in left if _tells_apart(table, layout, title))
        return layout if not layout.prices else replace(layout, warnings=(*layout.warnings, *idle))
    remedy = advice(
        "To name the levels yourself, choose among {levels} with {seller}, {product} or {market}.",
        levels=listing(table.levels),
    )
    warning = Message(
        "{file}: took the level '{level}', with keys such as '{example}', for the {field}. {remedy}",
        code="assumed_level",
        file=table.name,
        level=left[0],
        example=table.rows[left[0]].drop_nulls().first(),
        field=lacking[0],
        remedy=remedy,
    )
    return replace(
        layout, mapped=layout.mapped | {lacking[0]: (left[0],)}, warnings=(*layout.warnings, warning)
    )


def _unused_level(table: RawTable, title: str) -> Message:
    return Message(
        "{file}: the level '{level}' tells prices apart, but is not used. {remedy}",
        code="unused_level",
        file=table.name,
        level=title,
        remedy=advice("Name it with {seller}, {product} or {market}."),
    )


def _tells_apart(table: RawTable, layout: Layout, title: str) -> bool:
    """Whether the column says more than the series do, and more than the times do."""
    for fields in (("market", "product", "seller"), ("time",)):
        known = list({column for name in fields for column in layout.mapped.get(name, ())})
        if known and _follows_from(table, title, known):
            return False
    return True


def _follows_from(table: RawTable, title: str, known: list[str]) -> bool:
    frame = table.frame
    return frame.n_unique([*known, title]) == frame.n_unique(known)


def _named_fields(table: RawTable, options: ReadOptions, supplied: Collection[str]) -> Mapped:
    mapped = {
        name: columns.require_named(table, name, wanted)
        for name in NAMED_FIELDS
        if (wanted := getattr(options, name)) and name not in supplied
    }
    for kind in ("control", "instrument"):
        titles = [title for title in table.header if title.lower().startswith(f"{kind}:")]
        titles += [columns.require_named(table, kind, wanted)[0] for wanted in getattr(options, kind)]
        mapped |= {f"{kind}:{title.lower().removeprefix(kind + ':').strip()}": (title,) for title in titles}
    return mapped


def _with_wide_prices(table: RawTable, layout: Layout, options: ReadOptions) -> Layout:
    if options.wide:
        return replace(layout, prices=layout.prices or tuple(layout.unused(table)), across="seller")
    if "time" not in layout.mapped and not layout.prices and not options.time_from_filename:
        dates = tuple(filter(looks_like_date, layout.unused(table)))
        if len(dates) > 2:
            return replace(layout, prices=dates, across="time")
    return layout


def _checked(table: RawTable, layout: Layout, options: ReadOptions) -> Layout:
    timed = "time" in layout.mapped or layout.across == "time" or layout.times or options.time_from_filename
    missing = [name for name, found in (("time", timed), ("price", layout.prices)) if not found]
    if missing and options.needs_history:
        raise columns.unknown_columns(table, missing, _how_to_name(missing))
    if layout.across == "seller":
        titles = set(layout.prices)
        if long := [title for title in layout.prices if key(title) in ("seller", "price")]:
            raise InputError(
                "{file}: has a column '{column}', so it is not wide. {remedy}",
                code="not_wide",
                file=table.name,
                column=long[0],
                remedy=advice("Leave {wide} out."),
            )
        if twice := [title for title in layout.prices if f"{title} (2)" in titles]:
            raise InputError(
                "{file}: has two columns named '{column}'. Rename one of them.",
                code="ambiguous_column",
                file=table.name,
                column=twice[0],
            )
    return layout


def _how_to_name(missing: Sequence[str]) -> Remedy:
    """`missing` are the time, the price or both."""
    time, price = Option("time", "COLUMN"), Option("price", "COLUMN")
    dated = advice("If each file is named after its day or hour, {time_from_filename:give}.")
    spread = advice(
        "If each product has a column, name them all with {price}. If each seller has one, {wide:give}."
    )
    if "price" not in missing:
        return advice("{time:Give}. {dated}", time, dated=dated)
    if "time" not in missing:
        return advice("{price:Give}. {spread}", price, spread=spread)
    return advice("{time:Give} and {price}. {dated} {spread}", time, price, dated=dated, spread=spread)


def price_cells(
    tables: Sequence[RawTable], options: ReadOptions, listed_fields: Collection[str], log: ReadingLog
) -> Cells:
    """One row for each price in the tables."""
    each = _options_of_each(tables, options, log)
    layouts: list[Layout] = []
    titles: list[dict[str, str]] = []

    def long_frames() -> Iterator[Batch]:
        for table, own in zip(tables, each, strict=True):
            layouts.append(_layout(table, own, listed_fields))
            titles.append(_origins(table, layouts[-1], own))
            yield _long(table, layouts[-1], own, log)

    frame = BatchedFrame(long_frames())
    _check_alike(tables, titles)
    origins = {name: title for own in titles[::-1] for name, title in own.items()}
    for position in [n for n, own in enumerate(each) if own.time_from_filename][:1]:
        log.note(
            "Took the time of {file} as {time}.",
            code="time_from_name",
            file=tables[position].name,
            time=frame["time"].gather(np.array([sum(frame.heights[:position])])).item(),
        )
    log.notes += [layout.time_note for layout in layouts if layout.time_note]
    log.warnings += [warning for layout in layouts for warning in layout.warnings][:MOST_WARNINGS]
    for table, layout in [part for part in zip(tables, layouts, strict=True) if part[1].across == "seller"][
        :1
    ]:
        if summaries := list(filter(_SUMMARY.search, layout.prices)):
            log.warn(
                "{file}: {columns} may be a summary, but is read as a seller. {remedy}",
                code="summary_column",
                file=table.name,
                columns=listing(summaries),
                remedy=advice("If so, name each real seller's column with {price}."),
            )
    cells = Cells(
        tables, frame, dict(sorted(origins.items(), key=lambda item: _field_order(item[0]))), log, titles
    )
    cells.times_of_changes = any(layout.time_note for layout in layouts)
    return cells


def _options_of_each(tables: Sequence[RawTable], options: ReadOptions, log: ReadingLog) -> list[ReadOptions]:
    """A column that is named for all tables is meant for those that have it. The others keep their own."""
    each = [options.for_table(table.name) for table in tables]
    for name in (name for name in (*NAMED_FIELDS, "price") if getattr(options, name)):
        wanted = options.price if name == "price" else (getattr(options, name),)
        has = [all(columns.named_parts(table, title) for title in wanted) for table in tables]
        if wanted[1:] or not any(has):
            continue
        lacking = [n for n, table in enumerate(tables) if not has[n] and name not in options.own(table.name)]
        lacking = [n for n in lacking if getattr(each[n], name)]
        for n in lacking:
            each[n] = each[n].model_copy(update={name: () if name == "price" else None})
        for table in (tables[n] for n in lacking[:1]):
            found = columns.by_synonym(name, table.header)
            (log.warn if found else log.note)(
                "{file}: has no column '{column}', so {outcome}.",
                code="own_column",
                file=table.name,
                column=wanted[0],
                outcome=f"its {name} was read from '{found[0]}'"
                if found
                else "that name was not used for it",
            )
    return each


def _origins(table: RawTable, layout: Layout, options: ReadOptions) -> dict[str, str]:
    """Where the table has each field."""
    origins = layout.origins()
    if options.time_from_filename:
        origins["time"] = " + ".join(["the names of the files", *layout.mapped.get("time", ())])
    if layout.across:
        origins[layout.across] = "the titles of the price columns"
    if options.seller_from_filename:
        origins["seller"] = "the names of the files"
    if options.seller_name:
        origins["seller"] = "the name given"
    if label := _label_columns(table, options):
        origins["label"] = " + ".join(label)
    return origins


def _label_columns(table: RawTable, options: ReadOptions) -> tuple[str, ...] | None:
    return columns.named_parts(table, options.label) if options.label and not options.wide else None


def _field_order(name: str) -> int:
    order = ("time", "seller", "price", *NAMED_FIELDS[2:])
    return order.index(name) if name in order else len(order)


def _check_alike(tables: Sequence[RawTable], titles: Sequence[Mapping[str, str]]) -> None:
    for name in ("seller", "product", "market"):
        has = [name in own for own in titles]
        if any(has) and not all(has):
            lacking = tables[has.index(False)]
            alone = advice("If it holds one seller's prices, name that seller with {seller_name}.")
            raise InputError(
                "{file}: has no {field} column, though {other} names a {field}. Its columns are {columns}. "
                "{remedy} {alone}",
                code="files_differ",
                file=lacking.name,
                field=name,
                other=tables[has.index(True)].name,
                columns=listing(lacking.header),
                remedy=Remedy("Name its column with {option}.", code=f"set_{name}", option=Option(name)),
                alone=alone if name == "seller" else "",
            )


def _long(table: RawTable, layout: Layout, options: ReadOptions, log: ReadingLog) -> Batch:
    mapped = layout.mapped | {ONLY + name: (title,) for name, title in layout.tested.items()}
    check_lengths(table, layout.used())
    frame = table.rows
    if options.fill_down:
        keys = [title for titles in mapped.values() for title in titles if title not in layout.prices]
        frame = fill_down(table, keys, log)
    if layout.across is None and layout.prices:
        mapped["price"] = layout.prices
    if label := _label_columns(table, options):
        mapped[LABEL] = label
    long = select(frame, mapped, layout.unused(table))
    stem = table.stem
    if options.time_from_filename:
        moment, stem = time_in_name(table)
        clock = pl.lit(" ") + pl.col("time").cast(pl.String).str.replace(DAY_ZERO, "")
        long = in_memory(long).with_columns(
            time=pl.lit(moment.split(" ")[0]) + clock if "time" in mapped else pl.lit(moment)
        )
    if options.seller_from_filename or options.seller_name:
        long = in_memory(long).with_columns(seller=pl.lit(options.seller_name or stem))
    if layout.across:
        long = stack(table, in_memory(long), layout.prices, layout.across, "price")
    for name, title in layout.owned.items():
        long = in_memory(long).with_columns(pl.when(pl.col(TITLE) == title).then(name))
        log.note(
            "Gave the column '{column}' to '{seller}' alone.",
            code="own_amount",
            column=layout.mapped[name][0],
            seller=title,
        )
    if layout.times:
        times = pl.concat([untyped(frame[title]).cast(pl.String) for title in layout.times])
        long = in_memory(long).with_columns(time=times)
    return long


def fill_down(table: RawTable, titles: Sequence[str], log: ReadingLog) -> pl.DataFrame:
    """The table, with each blank in these columns repeating the cell above."""
    table = replace(table, rows=table.frame)
    if not titles:
        return table.frame
    before = pl.DataFrame([table.rows[title] for title in dict.fromkeys(titles)])
    after = before.fill_null(strategy="forward")
    if _TOTALS.fullmatch(str(table.frame.row(-1)[1])) and before[-1:].null_count().row(0).count(1) > 1:
        # A closing row of totals must not inherit a seller and a date.
        after = pl.concat([after[:-1], before[-1:]])
    changed = (before.select(pl.all().is_null()) != after.select(pl.all().is_null())).max_horizontal()
    shown = changed.arg_true().head(SAMPLES_A_REASON)
    samples = [
        SampleRow(file=table.name, row=row, text=listing(values))
        for row, values in zip(table.frame[ROW][shown], after[shown].cast(pl.String).rows(), strict=True)
    ]
    log.enter("repaired", "blank cell filled from above", int(changed.sum()), samples)
    return table.frame.with_columns(after.get_columns())


def select(frame: Frame, mapped: Mapping[str, tuple[str, ...]], unused: Iterable[str] = ()) -> Frame:
    """Row numbers, the fields under their own names, and unused columns under `UNUSED` names.

    Cells that are on disk stay where they are.
    """
    sources, kinds = {ROW: (ROW,), **mapped, **{UNUSED + title: (title,) for title in unused}}, frame.schema
    schema = {name: pl.String() if titles[1:] else kinds[titles[0]] for name, titles in sources.items()}
    chosen = StoredFrame(frame.height, schema, lambda name: _field(frame, name, sources[name]))
    return cast(Frame, chosen if isinstance(frame, StoredFrame) else in_memory(chosen))


def _field(frame: Batch, name: str, titles: tuple[str, ...]) -> pl.Series:
    if len(titles) == 1:
        return untyped(frame[titles[0]]) if name == "time" else frame[titles[0]]
    first, *rest = (untyped(frame[title]).cast(pl.String).str.strip_chars() for title in titles)
    if name == "time":
        first, rest = first.str.replace(MIDNIGHT, ""), [part.str.replace(DAY_ZERO, "") for part in rest]
    return pl.select(pl.concat_str(first, *rest, separator=" ", ignore_nulls=name != "time")).to_series()


def stack(
    table: RawTable, shared: pl.DataFrame, titles: Sequence[str], across: str, name: str
) -> pl.DataFrame:
    """The `shared` rows once for each of these columns, whose cells become `name` and titles `across`."""
    columns, height = [table.rows[title] for title in titles], shared.height
    limits.check_rows(table.name, height * len(columns))
    typed = all(column.dtype.is_numeric() for column in columns)
    index = pl.int_range(height * len(columns), eager=True)
    labels = pl.Series(TITLE, titles, pl.Enum(titles)).gather(index // height)
    values = pl.concat([c.cast(pl.Float64) if typed else as_text(c) for c in columns], rechunk=True)
    return shared[index % height].hstack([labels, labels.alias(across), values.alias(name)])
