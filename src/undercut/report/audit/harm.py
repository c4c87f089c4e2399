"""The exhibit on harm: what buyers paid above the benchmark, by firm and year."""

from collections import defaultdict
from collections.abc import Sequence

from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.exhibits import Harm
from undercut.core.text import count, decimals
from undercut.report.audit.words import cut_note, market_name, name_of, unit_of
from undercut.report.document import Bullets, Paragraph, Section, Table
from undercut.report.formats import MISSING, amount, number

TITLE = "Harm in money"
MAX_ROWS = 25

_NO_FINDING = (
    "No overcharge is a finding, so these figures do not show that anyone was harmed. They are what each "
    "estimated overcharge would come to"
)
_LEFT_OUT = (
    "This is an estimate of what buyers paid, and no award of damages. It leaves out the sales that were "
    "lost to high prices, whatever buyers passed on to their own customers, and interest."
)


def _reported(result: AuditResult) -> tuple[dict[tuple[str, str], MarketResult], list[Harm], bool]:
    """The markets whose overcharge is a finding or, if none is, all that have one; their harm; and which."""
    tested = [(market, market.level.reference) for market in result.ranked() if market.level.reference]
    found = [market for market, test in tested if test.finding]
    markets = {(one.market, one.product): one for one in found or [market for market, _ in tested]}
    harms = [one for one in result.exhibits.harm if (one.market, one.product) in markets]
    return markets, sorted(harms, key=lambda one: markets[one.market, one.product].rank), bool(found)


def _total(harms: Sequence[Harm]) -> str:
    """The ends of the intervals are added too, which holds however the markets' errors are related."""
    figures = [(one.harm.estimate, *one.harm.ci) for one in harms if one.harm]
    middle, low, high = map(sum, zip(*figures, strict=True))
    digits = decimals(max(abs(low), abs(high)))
    return f"{number(middle, digits)} ({number(low, digits)} to {number(high, digits)})"


def harm_in_brief(result: AuditResult) -> Bullets:
    """Only for a finding. A sum of money on page one would otherwise read as one."""
    markets, harms, found = _reported(result)
    if not (found and harms):
        return Bullets([])
    return Bullets([f"{_summary(result, len(markets), harms)} It is no award of damages."], TITLE)


def _money(result: AuditResult) -> str:
    return "in the currency of the prices" + (f", which are in {unit}" if (unit := unit_of(result)) else "")


def _summary(result: AuditResult, markets: int, harms: Sequence[Harm]) -> str:
    where = f" in {count(markets, 'market')}" * (len(result.markets) > 1)
    money = _money(result)
    if sold := [one for one in harms if one.harm]:
        part = " This counts only the firms and years whose quantities are on file." * (
            len(sold) < len(harms)
        )
        return f"Buyers{where} paid an estimated {_total(sold)} above the benchmark, {money}.{part}"
    least, most = (amount(pick(one.per_unit.estimate for one in harms)) for pick in (min, max))
    each = most if least == most else f"between {least} and {most}"
    said = f"Buyers{where} paid an estimated {each} a unit above the benchmark, {money}."
    return f"{said} A total needs quantities."


def _by_firm(result: AuditResult, harms: Sequence[Harm]) -> Table:
    groups: dict[tuple[str, int | None], list[Harm]] = defaultdict(list)
    for one in harms:
        groups[one.firm, one.year].append(one)
    sales = {key: sum(one.sales or 0 for one in own) for key, own in groups.items()}
    shown, digits = (
        sorted(sorted(groups, key=lambda key: -sales[key])[:MAX_ROWS]),
        decimals(max(sales.values())),
    )
    rows = [
        [
            name_of(result, firm),
            str(year or MISSING),
            number(sales[firm, year], digits),
            _total(groups[firm, year]),
        ]
        for firm, year in shown
    ]
    rows.append(["All firms", "All", number(sum(sales.values()), digits), _total(harms)])
    note = f"Those with the largest sales are shown; harm.csv has all {len(groups):,}." * (
        len(groups) > MAX_ROWS
    )
    return Table(["Firm", "Year", "Sales", "Harm (95% interval)"], rows, note=note, text_columns=2)


def _per_unit(
    result: AuditResult, markets: dict[tuple[str, str], MarketResult], harms: Sequence[Harm]
) -> Table:
    rows = [
        [
            market_name(result, markets[one.market, one.product]),
            name_of(result, one.firm),
            str(one.year or MISSING),
            f"{amount(one.per_unit.estimate)} ({' to '.join(map(amount, one.per_unit.ci))})",
        ]
        for one in harms[:MAX_ROWS]
    ]
    columns = ["Market", "Firm", "Year", "Harm on each unit (95% interval)"]
    return Table(
        columns, rows, "With no quantities", cut_note(MAX_ROWS, len(harms), "harm.csv"), text_columns=3
    )


def harm_section(result: AuditResult) -> Section:
    markets, harms, found = _reported(result)
    if not harms:
        return Section(TITLE, [])
    notes = [
        "Each market's overcharge is its average outside the reference period, and is applied to every firm "
        "and year alike. The years are therefore less sure than their total.",
        _LEFT_OUT,
    ]
    if len(harms) < len(result.exhibits.harm):
        notes.insert(
            0, "Only markets whose overcharge is a finding are counted. harm.csv has the others too."
        )
    if any(test.inflation or test.tax for one in markets.values() if (test := one.level.reference)):
        notes.append("Inflation or taxes that are not on file could account for part of the overcharge.")
    sold = [one for one in harms if one.harm]
    tables = [_by_firm(result, sold)] if sold else []
    tables.append(_per_unit(result, markets, [one for one in harms if not one.harm]))
    said = _summary(result, len(markets), harms) if found else f"{_NO_FINDING}, {_money(result)}."
    return Section(TITLE, [Paragraph(said), *tables, Bullets(notes)], anchor="harm")
