"""A study as a document, and as a summary in the terminal."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from undercut.core.results.study import (
    CellResult,
    ContrastResult,
    ReplyMap,
    StudyResult,
    describe,
    has_strangers,
)
from undercut.core.text import count
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.lab.measures import measure_name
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
    Tiles,
    Tone,
)
from undercut.report.study import figures, tables
from undercut.report.study.tables import cell_name, figure, is_averaged
from undercut.report.terminal import print_summary

TERMINAL_CELLS = 16
TERMINAL_COMPARISONS = 12

SHAM = Paragraph(
    "One firm is made to move for one round, beside a sham branch in which it is not. A rival that falls "
    "and then recovers looks like punishment, but a static best responder also follows a cut, and a fall "
    "that follows a rise enforces nothing. A lasting zigzag means that prices cycle, and that the move put "
    "the cycle out of step with the sham's."
)
POLICIES = Paragraph(
    "Each map shows the price that a frozen agent sets after a few rounds at each pair of prices. "
    "If the map changes from left to right, the agent responds to its rivals."
)
SCALE = "On the level's scale, 0 is Nash profit and 1 is joint monopoly."
VERDICTS = {
    "substantial": "The effect is substantial.",
    "positive": "The test finds an effect.",
    "negative": "The test finds an effect.",
    "precise null": "Any effect is smaller than the smallest of interest.",
    "inconclusive": "The test is inconclusive.",
}


def render_study(result: StudyResult, document_hash: str, formats: Collection[str]) -> dict[str, bytes]:
    if not formats:
        return {}
    from undercut.report.render import render_document

    return render_document(study_document(result, document_hash), formats)


def render_policies(policies: Sequence[ReplyMap], form: str) -> bytes:
    from undercut.report.render import render_document

    digest = sha256_hex(canonical_bytes([policy.model_dump(mode="json") for policy in policies]))
    document = Document("Lab", "Policies", POLICIES.text, list(figures.firms_maps(policies)), [], digest)
    return render_document(document, [form])[f"report.{form}"]


def study_document(result: StudyResult, document_hash: str) -> Document:
    summary: list[Block] = [Bullets(result.warnings, "Warning")] if result.warnings else []
    summary += [Paragraph(result.description)] if result.description else []
    summary += [_tiles(result), tables.contrasts_table(result.contrasts), Bullets(list(_remarks(result)))]
    curves = _noting_sample(result, figures.learning_curves(result))
    responses = _noting_sample(result, figures.impulse_responses(result))
    shocks = _noting_sample(result, figures.shock_responses(result))
    policies = list(figures.policy_maps(result))
    mapped = len(figures.mapped_cells(result))
    of_some = f", in {mapped} of the {len(result.cells):,} cells" * (mapped < len(result.cells))
    source = Paragraph(f"From the first block{of_some}.", small=True)
    further = [tables.extra_table(table) for table in result.tables if table.name != "ranking"]
    sections = [
        Section("Ranking", _rankings(result)),
        Section("Sweep", list(figures.heat_maps(result))),
        Section("Buyers and firms", _trade(result, result.cells)),
        Section("Levels", [*curves, tables.levels_table(result, result.cells)]),
        _contrasts(result),
        Section("Impulse responses", [SHAM, *responses] if responses else []),
        Section("Shocks", shocks),
        Section("Policies", [POLICIES, *policies, source] if policies else []),
        _published(result),
        Section("Further analyses", further),
        _measures(result),
        _design(result),
    ]
    tone: Tone = "caution" if result.warnings else "neutral"
    return Document("Lab study", result.title, _headline(result), summary, sections, document_hash, tone)


def print_study(result: StudyResult, document_hash: str | None = None, out: Path | None = None) -> None:
    cells, notes = result.cells[:TERMINAL_CELLS], [*result.warnings, *_remarks(result)]
    if len(cells) < len(result.cells):
        notes.append(f"{count(len(result.cells) - len(cells), 'more cell')} can be found in the result.")
    blocks: list[Block] = [Paragraph(_headline(result)), tables.levels_table(result, cells)]
    if "level" not in result.measures:
        blocks += tables.measures_tables(result, cells)
    # A ranking is the summary of a design that has one.
    blocks += _rankings(result) or _trade(result, cells)
    blocks.append(tables.contrasts_table(result.contrasts))
    if result.published:
        few = len(result.published) <= TERMINAL_COMPARISONS
        table = tables.published_table([one for one in result.published if few or one.verdict == "miss"])
        blocks += [Paragraph(_agreement(result)), Table(table.columns[:-1], [row[:-1] for row in table.rows])]
    blocks.append(Bullets(notes))
    if out and document_hash:
        blocks.append(Facts([("Result", Code(str(out))), ("Hash", Code(document_hash))]))
    size = f"{count(len(result.cells), 'cell')} by {count(result.blocks, 'block')}, seed {result.seed}"
    print_summary(Badge(f"{result.title} ({size})"), blocks)


def _rankings(result: StudyResult) -> list[Block]:
    return [tables.extra_table(table) for table in result.tables if table.name == "ranking"]


def _trade(result: StudyResult, cells: Sequence[CellResult]) -> list[Block]:
    if not any(cell.firms for cell in cells):
        return []
    return [tables.buyers_table(cells), tables.firms_table(cells, result.settings)]


def _noting_sample(result: StudyResult, charts: Iterable[Figure]) -> list[Block]:
    blocks: list[Block] = list(charts)
    drawn = len(figures.drawn_cells(result))
    if blocks and drawn < len(result.cells):
        blocks.append(Paragraph(f"{drawn} of the {len(result.cells):,} cells are drawn.", small=True))
    return blocks


def _tiles(result: StudyResult) -> Tiles:
    sizes = {"cell": len(result.cells), "block": result.blocks, "learning round": result.periods}
    return Tiles([(f"{size:,}", noun if size == 1 else f"{noun}s") for noun, size in sizes.items()])


def _contrasts(result: StudyResult) -> Section:
    used = dict.fromkeys(contrast.measure for contrast in result.contrasts)
    definitions = Facts([(measure_name(name).capitalize(), result.measures[name]) for name in used])
    return Section(
        "Contrasts", [definitions, *figures.contrast_charts(result), tables.tests_table(result.contrasts)]
    )


def _published(result: StudyResult) -> Section:
    misses = sum(one.verdict == "miss" for one in result.published)
    badge = Badge(count(misses, "miss", "misses"), "caution") if misses else None
    blocks: list[Block] = [Paragraph(_agreement(result)), tables.published_table(result.published)]
    return Section("Beside the published figures", blocks if result.published else [], badge)


def _measures(result: StudyResult) -> Section:
    definitions = Section("What they mean", [tables.definitions_table(result.measures)], folded=True)
    blocks: list[Block] = [*tables.measures_tables(result, result.cells), definitions]
    if "swap" in result.measures and not all(
        has_strangers(result.settings | one.settings) for one in result.cells
    ):
        blocks.insert(-1, Paragraph("swap and coupling need more agents than one market seats.", small=True))
    return Section("All measures", blocks, folded=len(result.cells) > tables.CELLS_ACROSS)


def _design(result: StudyResult) -> Section:
    hashes = {"Design hash": result.design_hash, "Registered hash": result.registration.design_hash}
    coded = [(name, Code(value)) for name, value in (hashes | result.provenance).items() if value]
    facts = Facts([("Study", result.study), ("Seed", str(result.seed)), *coded])
    settings = tables.settings_table([result.settings, *(cell.settings for cell in result.cells)])
    return Section("Design", [facts, settings], folded=True)


def _headline(result: StudyResult) -> str:
    """The first contrast, which a study file lists as its main one; or else the level."""
    if result.contrasts and result.contrasts[0].estimate is not None:
        return _finding(result, result.contrasts[0], result.contrasts[0].estimate)
    levels = [cell.level for cell in result.cells if cell.level is not None]
    if not levels:
        finished = sum(cell.runs for cell in result.cells)
        return f"{finished:,} of {count(result.blocks * len(result.cells), 'run')} finished."
    reach = f"runs from {figure(min(levels))} to" if len(levels) > 1 else "is"
    return f"The level {reach} {figure(max(levels))}, where 0 is Nash profit and 1 is joint monopoly."


def _finding(result: StudyResult, contrast: ContrastResult, estimate: float) -> str:
    subject = f"The {measure_name(contrast.measure, contrast.at)}"
    if contrast.where:
        subject += f" ({describe(contrast.where)})"
    # The table of buyers and firms has the last checkpoint, and would seem to contradict it.
    if contrast.at == "mean" and contrast.measure != "level" and is_averaged(result, contrast.measure):
        subject += ", averaged over checkpoints,"
    size = f"is {figure(estimate)}"
    if contrast.factor is not None:
        size = (
            f"{'rises' if estimate >= 0 else 'falls'} by {figure(abs(estimate))} when {contrast.factor} is "
            f"{contrast.treatment} rather than {contrast.control}"
        )
    interval = (
        f" (95% interval {' to '.join(figure(end, True) for end in contrast.ci)})" if contrast.ci else ""
    )
    sentences = f"{subject} {size}{interval}. {VERDICTS[contrast.verdict]}"
    if contrast.direction == ("less" if estimate > 0 else "greater") and estimate:
        sentences += f" The test was one-sided, and looked only for a {'fall' if estimate > 0 else 'rise'}."
    return f"{sentences} {SCALE}" if contrast.measure == "level" else sentences


def _remarks(result: StudyResult) -> Iterator[str]:
    yield result.registration.note
    for cell in result.cells:
        for reason, runs in cell.failures.items():
            yield f"{count(runs, 'run')} failed in the cell ({cell_name(cell)}): {reason}"
    stopping = [cell.measures["converged"] for cell in result.cells if "converged" in cell.measures]
    if unsettled := sum(round((1 - converged.mean) * converged.runs) for converged in stopping):
        yield f"{count(unsettled, 'run')} reached the last round allowed without converging."
    swept = sum(len({cell.factors[name] for cell in result.cells}) > 1 for name in result.cells[0].factors)
    if result.heat_maps and swept < 2:
        yield "No heat map is drawn, since that takes two factors with several levels each."
    yield from result.notes


def _agreement(result: StudyResult) -> str:
    verdicts = Counter(one.verdict for one in result.published)
    text = f"Of {count(len(result.published), 'published figure')}, {verdicts['matches']} matched"
    text += f" and {verdicts['miss']} missed."
    if loose := verdicts["uninformative"]:
        text += f" For {loose}, the intervals are too wide to tell."
    return text
