"""The reports' blocks as the app shows them: with no flag, and with each chart fetched as a picture."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from undercut.app.chart_worker import defer_chart
from undercut.app.wording import flags_in, plain, spelled_out
from undercut.core.results.audit import AuditResult
from undercut.core.results.watch import WatchResult
from undercut.report.document import Block, Document
from undercut.report.layout import Node, lay_out


def flags_in_names(result: AuditResult | WatchResult) -> list[str]:
    """What `shown` must spare."""
    names = [*result.labels, *result.labels.values()]
    if isinstance(result, AuditResult):
        names += (source.name for source in result.sources)
        names += (name for one in result.markets for name in (one.market, one.product, *one.sellers))
        names += (name for one in result.firms for name in (one.leader, one.follower))
        names += result.scope.never_compared if result.scope else ()
        names += (one.vendor for one in result.vendors.vendors) if result.vendors else ()
        names += (*result.reading.columns.values(), *result.reading.unused_columns)
        return flags_in(names)
    names += (name for one in result.pairs for name in (one.leader, one.follower))
    for one in (one for alarm in result.alarms for one in alarm.examples):
        names += one.market, one.product, one.leader_seller, one.follower_seller
    for look in result.looks:
        names += (*(source.name for source in look.sources), *(one.firm for one in look.stopped))
        names += (
            name or "" for one in look.prices.examples for name in (one.market, one.product, one.seller)
        )
    return flags_in(names)


def shown(document: Document, cache: Path, spared: Collection[str]) -> Node:
    """Drawing takes longer than all the rest of a page, so charts are only put by, in `cache`."""
    node: Node = _without_flags(lay_out(document, partial(defer_chart, cache), all_rows=True), spared)
    return node


def shown_blocks(blocks: Sequence[Block], cache: Path, spared: Collection[str]) -> list[Node]:
    nodes: list[Node] = shown(Document("", "", "", blocks, [], ""), cache, spared)["summary"]
    return nodes


def _without_flags(value: Any, spared: Collection[str]) -> Any:
    if isinstance(value, str):
        return plain(spelled_out(value), spared) if " " in value else value  # a lone word is a name
    if isinstance(value, list):
        return [_without_flags(item, spared) for item in value if not _gives_a_command(item)]
    if isinstance(value, dict) and value.get("type") != "code":
        return {name: _without_flags(part, spared) for name, part in value.items()}
    return value


def _gives_a_command(row: Any) -> bool:
    cells = row if isinstance(row, list) else []
    return any(
        isinstance(cell, dict) and cell.get("text", "").startswith("undercut verify") for cell in cells
    )
