"""The scoreboard as a document."""

from collections.abc import Mapping

from undercut.core.results.scoreboard import OutcomeCurve, Score, ScoreboardResult
from undercut.core.text import count
from undercut.report.charts import Axis, Interval, PlottedSeries, interval_chart, line_chart
from undercut.report.document import Bullets, Document, Facts, Figure, Paragraph, Section, Table
from undercut.report.formats import listing
from undercut.report.scoreboard import tables
from undercut.scoreboard.worlds.generated.samples import AMPLE_RISES, AMPLE_WEEKS

FILE_NOTES = [
    "A file of chains, catalogues or real prices counts as one market, with the outcome of its whole audit.",
    "A copier is cleared if its file gets a certificate, or its pair is called clear or responsive.",
    "A start is covered if a late copier that was found began within the stated interval.",
    "A bound is true if it reaches the share of rises really repeated, or 90%.",
    "Real rivals beside a planted copier may have findings of their own, so there only the true pair counts.",
]
GENERATED_NOTE = (
    f"A generated design has enough data if its sellers are independent or their costs are supplied, and the "
    f"file holds {AMPLE_WEEKS} weeks and {AMPLE_RISES} rises by every firm. Its order is visible if most of "
    "the copier's answers are recorded at a later poll than the rise, and beyond a scraper's sweep."
)
WATCH_NOTE = "A file is watched for 104 weeks, or until its copier is caught. Any alarm counts as a finding."


def scoreboard_document(result: ScoreboardResult, document_hash: str) -> Document:
    worlds = Table(
        ["World", "What happens"], [[tables.label(world), world.summary] for world in result.worlds]
    )
    return Document(
        kind="Scoreboard",
        title="Error rates on markets whose truth is known",
        verdict=tables.verdict(result),
        summary=[tables.totals_table(result), Facts(tables.settings(result))],
        sections=[
            _rates_section(result, "Competitive markets", tables.COMPETITIVE, "Lower is better."),
            _rates_section(result, "Coordinated markets", tables.COORDINATED, "Higher is better."),
            _rates_section(result, "Files with a copier", tables.COPIERS, "Higher is better."),
            Section("Time to an alarm", [delays] if (delays := tables.delays_table(result)).rows else []),
            *(_curve_section(result, curve) for curve in result.curves),
            Section("Generated designs by part", tables.part_tables(result)),
            Section("The worlds", [worlds]),
            Section("How to read these figures", [Bullets(_reading_notes(result))]),
        ],
        document_hash=document_hash,
    )


def _rates_section(result: ScoreboardResult, title: str, rates: Mapping[str, str], caption: str) -> Section:
    main = next(iter(rates))
    intervals = [
        _interval(tables.label(world), score, main)
        for world in tables.worlds_with(result, main)
        for score in world.scores
    ]
    if not intervals:
        return Section(title, [])
    chart = interval_chart(intervals, _share_axis(rates[main]), wide=True)
    figure = Figure(chart, f"{rates[main]} in each world", f"With 95% intervals. {caption}")
    return Section(
        title, [figure, *(tables.method_table(result, rates, method) for method in result.methods)]
    )


def _interval(label: str, score: Score, name: str) -> Interval:
    rate = getattr(score, name)
    return Interval(label, rate.estimate, rate.ci[0], rate.ci[1], score.method)


def _curve_section(result: ScoreboardResult, curve: OutcomeCurve) -> Section:
    series = []
    for method in result.methods:
        points = [point for point in curve.points if point.method == method]
        series.append(
            PlottedSeries(
                method,
                x=[point.mean_level for point in points],
                y=[point.findings.estimate for point in points],
                low=[point.findings.ci[0] for point in points],
                high=[point.findings.ci[1] for point in points],
            )
        )
    chart = line_chart(series, Axis(curve.scale), _share_axis("Findings"), wide=True)
    return Section(
        f"Findings by level: {curve.scale}",
        [
            Paragraph(
                f"The markets of {count(len(curve.worlds), 'world')}: {listing(curve.worlds, limit=20)}."
            ),
            Figure(
                chart, "Markets with findings", "Each bin stands at its mean level. Bands are 95% intervals."
            ),
            tables.curve_table(curve),
        ],
    )


def _share_axis(title: str) -> Axis:
    return Axis(title, ".0%", domain=(0, 1))


def _reading_notes(result: ScoreboardResult) -> list[str]:
    moves = result.enough_moves
    return [
        "Each rate is followed by its exact 95% binomial interval. All methods audit the same markets.",
        "A false finding is a competitive market with findings. A detection is a coordinated market with "
        "findings, and a false certificate is a coordinated market with a certificate.",
        "A copier is named if its pair is a finding, or is said to follow without a cause being shown.",
        f"A market has enough data when each seller made at least {moves} rises and {moves} cuts, or, where "
        "the level is under test, when its world supplies the data for that test.",
        *[GENERATED_NOTE] * any(world.parts for world in result.worlds),
        *(FILE_NOTES if result.files_per_world else []),
        *[WATCH_NOTE] * (result.worlds[0].family == "watch"),
        "In a hard case the data hide most of the truth, or all of it.",
        "The truth is simulated. Overall rates depend on the mix of worlds, and real markets may differ "
        "from all of them.",
    ]
