"""The scoreboard's tables, which the page, the terminal, Markdown and the manual share."""

from collections.abc import Mapping, Sequence
from itertools import count

from undercut.core.results.scoreboard import (
    CurvePoint,
    OutcomeCurve,
    Rate,
    Score,
    ScoreboardResult,
    WorldScore,
)
from undercut.report.document import Table
from undercut.report.formats import MISSING, listing, number, percent
from undercut.scoreboard.world import FILE_FAMILIES, World

COMPETITIVE = {
    "false_findings": "False findings",
    "certificates": "Certificates",
    "certificates_given_enough": "Certificates, enough data",
    "inconclusive": "Inconclusive",
}
COORDINATED = {
    "detections": "Detections",
    "named": "Named",
    "false_certificates": "False certificates",
    "inconclusive": "Inconclusive",
}
COPIERS = {
    "pairs_found": "True pair found",
    "named": "Named",
    "named_given_order": "Named, order visible",
    "copiers_cleared": "Copier cleared",
    "wrong_pairs": "Another pair accused",
    "starts_covered": "Start covered",
    "bounds_true": "Bound true",
}
OVERALL = {
    "false_findings": COMPETITIVE["false_findings"],
    "certificates_given_enough": COMPETITIVE["certificates_given_enough"],
    "innocents_following": "Said to follow",
    **COORDINATED,
    **COPIERS,
}
BY_PART = {
    name: OVERALL[name]
    for name in (
        "false_findings",
        "innocents_following",
        "certificates_given_enough",
        "named",
        "named_given_order",
        "pairs_found",
        "false_certificates",
    )
}
MOST_ERRORS = {
    "false_findings": 0.03,
    "false_certificates": 0.01,
    "copiers_cleared": 0.01,
    "wrong_pairs": 0.03,
}
LEAST_RIGHT = {
    "detections": 0.95,
    "named": 0.95,
    "pairs_found": 0.95,
    "starts_covered": 0.9,
    "bounds_true": 0.9,
    "certificates_given_enough": 0.75,
}
MAIN_RATES = ("false_findings", "detections", "named", "pairs_found")
MAIN_COPIER_PARTS = ("reference", "trigger", "delay")


def verdict(result: ScoreboardResult) -> str:
    return " ".join(_sentence(score) for score in result.totals[0].scores)


def _sentence(score: Score) -> str:
    rates = {"competitive": score.false_findings, "coordinated": score.detections}
    shares = [
        f"{rate.count:,} of {rate.markets:,} {truth} markets ({percent(rate.estimate, 1)})"
        for truth, rate in rates.items()
        if rate
    ]
    if not shares:
        return f"{score.method} met no market that is clearly competitive or coordinated."
    return f"{score.method} gave findings in {listing(shares)}."


def settings(result: ScoreboardResult) -> list[tuple[str, str]]:
    draws_markets = any(world.family not in FILE_FAMILIES for world in result.worlds)
    sizes = {
        "Worlds": len(result.worlds),
        "Markets a world": result.markets_per_world if draws_markets else None,
        "Files a world": result.files_per_world,
    }
    return [*((name, f"{size:,}") for name, size in sizes.items() if size), ("Seed", str(result.seed))]


def show(rate: Rate | None) -> str:
    """Such as "2.5% (0.8 to 5.7)"."""
    if rate is None:
        return MISSING
    return f"{_percent(rate.estimate)} ({interval(rate)})"


def interval(rate: Rate) -> str:
    return " to ".join(_percent(end).removesuffix("%") for end in rate.ci)


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if share in (0, 1):
        return percent(share)
    return percent(share, next(digits for digits in count(1) if 0 < round(100 * share, digits) < 100))


def label(world: World | WorldScore) -> str:
    return f"{world.name} (hard)" if world.hard else world.name


def worlds_with(result: ScoreboardResult, rate: str) -> list[WorldScore]:
    """A world whose truth differs from market to market has both false findings and detections."""
    return [world for world in result.worlds if getattr(world.scores[0], rate)]


def totals_table(result: ScoreboardResult) -> Table:
    rows = [
        [total.name, title, *(show(getattr(score, name)) for score in total.scores), f"{rate.markets:,}"]
        for total in result.totals
        for name, title in OVERALL.items()
        if (rate := next(filter(None, (getattr(score, name) for score in total.scores)), None))
    ]
    return Table(["Worlds", "Rate", *result.methods, "Markets"], rows, title="Overall")


def method_table(result: ScoreboardResult, rates: Mapping[str, str], method: str) -> Table:
    """The worlds to which the first of `rates` applies, and how many of their markets it applies to."""
    main = next(iter(rates))
    rows = [
        [label(world), *_cells(score, rates), f"{getattr(score, main).markets:,}"]
        for world in worlds_with(result, main)
        for score in world.scores
        if score.method == method
    ]
    return Table(["World", *rates.values(), "Markets"], rows, f"Under {method}")


def brief_table(result: ScoreboardResult, rates: Mapping[str, str], title: str) -> Table:
    """A row for each world: the first method in full, and the others' main rate beside it."""
    main = next(iter(rates))
    first, *others = result.methods
    rows = [
        [
            label(world),
            *_cells(world.scores[0], rates),
            *(show(getattr(score, main)) for score in world.scores[1:]),
        ]
        for world in worlds_with(result, main)
    ]
    columns = ["World", *rates.values(), *(f"{rates[main]}, {method}" for method in others)]
    return Table(columns, rows, f"{title}, under {first}")


def delays_table(result: ScoreboardResult) -> Table:
    watched = [world for world in worlds_with(result, "pairs_found") if world.family == "watch"]
    rows = [[label(world), number(world.scores[0].median_weeks, 1)] for world in watched]
    return Table(["World", "Median weeks"], rows, "From the start of copying to its alarm")


def part_tables(result: ScoreboardResult, at: int = 0, brief: bool = False) -> list[Table]:
    """For each generated world, one method's counts by the parts of the designs, or by the main parts."""
    tables = []
    for world in result.worlds:
        rates = {name: title for name, title in BY_PART.items() if getattr(world.scores[at], name)}
        rows = [
            [part.part, part.value, *(counted(getattr(part.scores[at], name)) for name in rates)]
            for part in world.parts
            if not brief or part.part in (MAIN_COPIER_PARTS if world.scores[at].named else ("kind",))
        ]
        title = f"{world.name} by part, under {result.methods[at]}"
        if rows:
            tables.append(Table(["Part", "Value", *rates.values()], rows, "" if brief else title))
    return tables


def counted(rate: Rate | None) -> str:
    return f"{rate.count:,} of {rate.markets:,}" if rate else MISSING


def curve_table(curve: OutcomeCurve) -> Table:
    points = sorted(curve.points, key=lambda point: point.mean_level)
    rows = [
        [
            _bin(point),
            point.method,
            show(point.findings),
            show(point.certificates),
            f"{point.findings.markets:,}",
        ]
        for point in points
    ]
    columns = [curve.scale, "Method", "Findings", "Certificates", "Markets"]
    return Table(columns, rows, f"Outcomes by true level: {curve.scale}")


def markdown(tables: Sequence[Table]) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |\n"

    return "\n".join(
        (f"### {table.title}\n\n" if table.title else "")
        + "".join(line(cells) for cells in (table.columns, ["---"] * len(table.columns), *table.rows))
        for table in tables
        if table.rows
    )


def _cells(score: Score, rates: Mapping[str, str]) -> list[str]:
    return [show(getattr(score, name)) for name in rates]


def _bin(point: CurvePoint) -> str:
    if point.low is None:
        return "any" if point.high is None else f"under {point.high:g}"
    return f"{point.low:g} and over" if point.high is None else f"{point.low:g} to {point.high:g}"


def manual_tables(result: ScoreboardResult) -> str:
    """In Markdown, for each method in turn."""
    sizes = ", ".join(f"{name.lower()} {value}" for name, value in settings(result))
    parts = [
        f"Under {method}: {sizes}.\n\n"
        + markdown([_totals(result, at), _worlds(result, at), *part_tables(result, at, brief=True)])
        for at, method in enumerate(result.methods)
    ]
    rest = markdown([delays_table(result), *map(curve_table, result.curves)])
    return "\n".join(filter(None, [*parts, rest]))


def _totals(result: ScoreboardResult, at: int) -> Table:
    overall, *parts = (total.scores[at] for total in result.totals)
    rows = [
        [
            OVERALL[name],
            f"{counted(rate)} ({interval(rate)}%)",
            *(counted(getattr(part, name)) for part in parts),
        ]
        for name, rate in _rates(overall).items()
    ]
    return Table(["rate", *(total.name for total in result.totals)], rows)


def _worlds(result: ScoreboardResult, at: int) -> Table:
    """Hard cases, real files and weak worlds. Those with the same figures share a row."""
    rows: dict[str, list[str]] = {}
    for world in result.worlds:
        rates = _rates(world.scores[at])
        weak = [name for name, rate in rates.items() if _falls_short(name, rate)]
        if not world.parts and (weak or world.hard or world.family == "real"):
            shown = (name for name in rates if name in (*MAIN_RATES, *weak))
            figures = ". ".join(f"{OVERALL[name]}: {counted(rates[name])}" for name in shown)
            rows.setdefault(figures, []).append(f"`{world.name}`{' †' * world.hard}")
    return Table(["world", "result"], [[", ".join(names), figures] for figures, names in rows.items()])


def _rates(score: Score) -> dict[str, Rate]:
    """Where every copier is known, finding the true pair stands in place of finding anything."""
    rates = {name: rate for name in OVERALL if (rate := getattr(score, name))}
    rates.pop("inconclusive", None)
    if score.detections and score.pairs_found and score.detections.markets == score.pairs_found.markets:
        del rates["detections"]
    return rates


def _falls_short(name: str, rate: Rate) -> bool:
    return not LEAST_RIGHT.get(name, 0) <= rate.estimate <= MOST_ERRORS.get(name, 1)
