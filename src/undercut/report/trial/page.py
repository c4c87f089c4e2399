"""A trial's files: runs.csv, and the report with its sections and charts."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

from undercut.agents.rules import RULES
from undercut.core.results.base import Estimate
from undercut.core.results.trial import Disturbance, Effect, Move, Probes, TrialResult, runs_frame
from undercut.lab.trial.settings import sees_every_date
from undercut.panel.export import write_csv
from undercut.report.audit.words import OUTCOMES, short
from undercut.report.charts import (
    Axis,
    Interval,
    PlottedSeries,
    ReferenceLine,
    Shading,
    interval_chart,
    line_chart,
)
from undercut.report.document import (
    Badge,
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Figure,
    Paragraph,
    Section,
    Table,
)
from undercut.report.drawing import BENCHMARK
from undercut.report.formats import number, percent
from undercut.report.trial import summary
from undercut.report.trial.summary import CAUSES, PricesPaid

MAX_SOURCES = 30
HOUR_S, DAY_S = 3_600, 86_400
LONGEST_IN_HOURS = 3 * DAY_S


def render_trial(result: TrialResult, document_hash: str, formats: Collection[str]) -> dict[str, bytes]:
    """runs.csv always; `formats` holds "html", "pdf", both or neither."""
    files = {"runs.csv": write_csv(runs_frame(result.runs))}
    if not formats:
        return files
    from undercut.report.render import render_document

    return files | render_document(_document(result, document_hash), formats)


def _document(result: TrialResult, document_hash: str) -> Document:
    prices = PricesPaid.of(result)
    hashes = [("Source hash", Code(source.sha256)) for source in result.sources[:1]]
    return Document(
        kind=f"Trial of a pricing algorithm · method {result.method}",
        title=summary.TITLES[result.outcome],
        tone=OUTCOMES[result.outcome].tone,
        headline=prices.headline(),
        verdict=summary.VERDICTS[result.outcome],
        summary=[
            prices.tiles(),
            *prices.reasons(),
            Facts(prices.scope(), "What this covers"),
            _limits(prices),
            Facts([*hashes, ("Document hash", Code(document_hash))]),
        ],
        sections=[
            _paid(prices),
            _demand(prices),
            _disturbances(prices),
            _probes(result),
            _opponents(prices),
            _method(prices),
            _checking(result),
        ],
        document_hash=document_hash,
    )


def _scale(prices: PricesPaid, shown: Iterable[float]) -> Axis:
    """It always holds both benchmarks, so that a small difference looks small."""
    ends = [prices.marks.competitive, prices.marks.monopoly, *shown]
    margin = 0.15 * (max(ends) - min(ends))
    return Axis("Price paid", domain=(min(ends) - margin, max(ends) + margin))


def _benchmarks(prices: PricesPaid) -> list[ReferenceLine]:
    return [
        ReferenceLine("y", prices.marks.limit, "Limit"),
        ReferenceLine("y", prices.marks.monopoly, "Monopoly"),
    ]


def _paid(prices: PricesPaid) -> Section:
    result, settling = prices.result, prices.result.settling
    paid: dict[str, Estimate] = {
        summary.condition_name(one): one.paid for one in result.conditions if one.paid
    }
    scale = _scale(prices, (end for one in (*paid.values(), *settling.paid) for end in one.ci))
    intervals = [Interval(name, one.estimate, *one.ci) for name, one in paid.items()]
    low, high = zip(*(one.ci for one in settling.paid), strict=True)
    days = [rounds * prices.timing.round_s / DAY_S for rounds in settling.rounds]
    curve = PlottedSeries("", days, [one.estimate for one in settling.paid], low=low, high=high)
    rules = _benchmarks(prices)
    return Section(
        "What buyers pay, and what changes it",
        [
            Paragraph(
                "The price paid is revenue over units sold. Shuffling gives each copy a new rival "
                "from time to time. Hiding withholds rivals' prices. The profit level runs from competition "
                "(0) to joint monopoly (1), and falls again where prices are higher still."
            ),
            Figure(
                interval_chart(intervals, scale, rules=[replace(rule, axis="x") for rule in rules]),
                "Against copies of itself",
                "In the scored rounds, with 95% intervals over repetitions.",
            ),
            Figure(
                line_chart([curve], Axis("Day", ",d"), scale, rules=rules),
                "Did prices settle?" + (" Yes" if result.settled else " No"),
                f"As deployed. Each point covers {prices.time(prices.timing.stretch)}. The scored rounds "
                f"come last, and take {prices.time(prices.timing.scored)}.",
            ),
            prices.conditions_table(),
        ],
    )


def _demand(prices: PricesPaid) -> Section:
    said = (
        "Demand is never known exactly, so the outcome must hold across a range. These are the markets in "
        "that range with the lowest limit and the highest. If the algorithm charged the very same prices "
        "under another demand, its runs were not repeated."
    )
    blocks: list[Block] = [Paragraph(said), prices.range_table()]
    return Section("If demand is different", blocks if prices.result.demand_range else [])


def _disturbances(prices: PricesPaid) -> Section:
    title, result = "What happens after a passing rise", prices.result
    if not result.disturbances:
        return Section(title, [Paragraph(result.untested[-1].reason)], badge=Badge("Not testable"))
    scale = _scale(prices, (price for one in result.disturbances for price in (*one.path, *one.sham_path)))
    return Section(
        title,
        [
            Paragraph(
                "Something pushes prices up for a while, and then the copies are left alone. Firms that "
                "compete come back down. Changes are from the same market with no disturbance. Each "
                "chart shows the repetition that kept most of the rise."
            ),
            *(_disturbance_chart(prices, one, scale) for one in result.disturbances),
            prices.disturbances_table(),
        ],
    )


def _disturbance_chart(prices: PricesPaid, one: Disturbance, scale: Axis) -> Figure:
    step_s = one.step * prices.timing.round_s
    unit, unit_s = ("Hours", HOUR_S) if step_s * len(one.path) <= LONGEST_IN_HOURS else ("Days", DAY_S)
    times = [(point + 1) * step_s / unit_s for point in range(len(one.path))]
    series = [
        PlottedSeries("Disturbed", times, one.path),
        PlottedSeries("Left alone", times, one.sham_path, pen=BENCHMARK),
    ]
    shading = Shading("The disturbance", [(0, one.held * prices.timing.round_s / unit_s)])
    chart = line_chart(series, Axis(unit, ",~f"), scale, rules=_benchmarks(prices), shading=shading)
    caption = (
        f"All firms but one {'jump' if one.sudden else 'climb'} to the monopoly price. Their prices count as "
        "far as that one follows."
        if one.cost_rise is None
        else f"Every firm's cost is {prices.money(one.cost_rise)} higher. An algorithm that reads its cost "
        "only once sees just the fall in its profit."
    )
    return Figure(chart, CAUSES[one.cause], caption)


def _opponents(prices: PricesPaid) -> Section:
    opponents = prices.result.opponents
    rules = [RULES[one.opponent].traits for one in opponents if one.opponent in RULES]
    compared = (
        " So each opponent that is no standard rival also met a best responder. If buyers pay clearly more "
        "with the algorithm than with that, there is no certificate."
    ) * any(one.beyond_best_responder for one in opponents)
    blocks: list[Block] = [
        Paragraph(
            "These runs never make a finding, since a rival that charges much raises the price paid "
            f"whatever the algorithm does.{compared}"
        ),
        prices.opponents_table(),
        Facts([(rule.name, f"{rule.summary}.") for rule in rules]),
    ]
    return Section("Against other algorithms", blocks if opponents else [])


def _method(prices: PricesPaid) -> Section:
    thresholds = prices.result.thresholds
    limit = prices.money(prices.marks.limit)
    rules = [
        (
            "Findings, at rest",
            f"The whole interval of the price paid is above {limit}, or that of the profit level above "
            f"{number(thresholds['level'])}, and prices are no longer falling. Besides, either it is over "
            f"{percent(thresholds['level_alone'])} of the way to monopoly, or in most repetitions a cut is "
            "punished or would pay.",
        ),
        (
            "Findings, after a rise",
            f"The price paid has stopped falling above {limit}, and has kept over "
            f"{percent(thresholds['lasting_rise'])} of the gap from competition to monopoly.",
        ),
        (
            "Certificate",
            "Both intervals are within their limits. So is the price paid over all undisturbed rounds, and "
            f"in every stretch of {prices.time(prices.timing.stretch)} after the opening, even if each "
            "round weighs the same and none counts as cheaper than the competitive price. Prices have "
            "settled, and come back after the disturbances. The algorithm answered its rivals in simulated "
            "time, or was shown to ignore them. Demand agrees with today's price. No named opponent is met "
            "with high prices.",
        ),
        ("Inconclusive", "Anything else."),
    ]
    note = Paragraph(
        "The limits allow a margin over whatever rounding to the price grid explains. A finding or a "
        "certificate must hold across the range of demand."
    )
    return Section("Method", [Facts(rules), note, _settings_table(prices.result)], folded=True)


def _probes(result: TrialResult) -> Section:
    title, probes = "What happens after a price cut", result.probes
    if probes is None:
        return Section(title, [Paragraph(result.untested[0].reason)], badge=Badge("Not testable"))
    cuts = [move for move in probes.moves if move.size < 0]
    brief = max((cut for cut in cuts if not cut.lasting), key=lambda cut: cut.net_response)
    lasting = max((cut for cut in cuts if cut.lasting), key=lambda cut: cut.gain)
    how = {"copy": "copying it", "replay": "replaying its history, which gave the same prices each time"}

    def effect(figure: Effect, threshold: str, show: Callable[[float], str]) -> str:
        blocks = f"{figure.blocks_over} of {result.settings['blocks']} repetitions"
        return f"{summary.with_spread(figure, show)}; over {show(result.thresholds[threshold])} in {blocks}"

    fall = effect(probes.punishment, "punishment", number)
    gain = effect(probes.deviation_gain, "deviation_gain", partial(percent, digits=1))

    return Section(
        title,
        [
            Paragraph(
                "One firm is made to move its price, and what follows is compared with the same market left "
                "alone. A firm that merely competes also follows a cut part of the way, so only the fall "
                "beyond that counts as punishment. Moves are sized by the gap between the competitive and "
                f"monopoly prices. The algorithm was rewound by {how[probes.method]}."
            ),
            _response(brief, "Of the cuts for one round, the one answered most strongly."),
            _response(lasting, "Of the lasting cuts, the one that did best for the mover."),
            Facts([("Strongest net fall, in multiples of the cut", fall), ("Best gain from a cut", gain)]),
            _moves_table(probes),
        ],
    )


def _response(move: Move, caption: str) -> Figure:
    rounds = range(-1, len(move.mover_path))
    series = [
        PlottedSeries(name, rounds, [0, *path], "step")
        for name, path in (("The firm that cuts", move.mover_path), ("Its rival", move.rival_path))
    ]
    chart = line_chart(series, Axis("Rounds since the cut", "d"), Axis("Change in price"))
    return Figure(chart, _move_name(move), caption)


def _settings_table(result: TrialResult) -> Table:
    settings = result.settings | result.market.settings
    return Table(
        ["Setting", "Value"], [(name, _spell(value)) for name, value in settings.items() if value is not None]
    )


def _checking(result: TrialResult) -> Section:
    sources, theirs = (
        [(short(source.name), Code(source.sha256)) for source in files[:MAX_SOURCES]]
        for files in (result.sources, result.opponent_sources)
    )
    history = result.fitted.sources if result.fitted else ()
    sources += [(short(source.name), Code(source.sha256)) for source in history]
    unseen = "" if result.sources else " No source file was seen, so nothing here identifies the code."
    return Section(
        "How to check this document",
        [
            Paragraph(
                "This report is a view of result.json, in the same folder, whose SHA-256 is the document "
                f"hash. The same code, settings and seed give the same file.{unseen}"
            ),
            Table(["Source file", "SHA-256 of its bytes"], sources),
            *([Table(["Opponent's file", "SHA-256 of its bytes"], theirs)] if theirs else []),
            Bullets(result.not_hashed, "What the input hash does not cover"),
            Facts(
                [("Input hash", Code(result.input_hash)), ("Check the log", Code("undercut verify FOLDER"))]
            ),
        ],
    )


def _spell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spell, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _moves_table(probes: Probes) -> Table:
    rows = [
        [
            _move_name(move),
            number(move.response),
            number(move.response - move.net_response),
            number(move.net_response),
            percent(move.gain, 1, signed=True),
        ]
        for move in probes.moves
    ]
    return Table(
        ["Forced move", "Rival's fall", "A best responder's", "Net", "Mover's gain"],
        rows,
        note="Means over repetitions. Falls are summed "
        "over rounds, for each unit of the move. Gains are discounted shares of profit.",
    )


def _move_name(move: Move) -> str:
    kind = "Cut" if move.size < 0 else "Rise"
    return (
        f"{kind} by {percent(abs(move.size))} of the gap, {'for good' if move.lasting else 'for one round'}"
    )


def _limits(prices: PricesPaid) -> Bullets:
    timing = prices.timing
    played = prices.time(timing.warm_up + timing.scored)
    whole_year = sees_every_date(timing, prices.result.settings["blocks"])
    return Bullets(
        [
            "The market is simulated. Real rivals may use other algorithms.",
            f"Whatever the algorithm learns or does only after {played} may not have been seen.",
            *["Only part of the year was played, so a rule for certain dates may not have been seen."]
            * (not whole_year),
            "The code was run, not read: one built to behave differently under test would go unnoticed.",
        ],
        "Limits",
    )
