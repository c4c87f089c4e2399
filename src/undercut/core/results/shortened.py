"""How an audit of thousands of markets stores them briefly. Reading the result undoes it exactly."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from undercut.core.results.markets import MarketResult

MOST_MARKETS_IN_FULL = 2_500

_TEXT_FIELDS = ("reasons", "needed", "untested", "summary")
_WITHOUT_DEFAULTS = {"coverage", "level", "markers", "pairs"}
_PARTS = ("flags", "pairs")


def shortened(markets: Iterable[MarketResult], texts: list[Any]) -> Iterator[dict[str, Any]]:
    """Each market's fields. Its sentences are added to `texts`, once each, and it keeps their positions."""
    positions: dict[Hashable, int] = {}

    def position(text: Any) -> int:
        if (at := positions.setdefault(repr(text), len(texts))) == len(texts):
            texts.append(text)
        return at

    for market in markets:
        if market.outcome == "findings":
            yield market.model_dump(mode="json")
            continue
        fields = market.model_dump(mode="json", exclude=_WITHOUT_DEFAULTS)
        fields |= {"markers": [], "pairs": []}
        fields |= market.model_dump(mode="json", include=_WITHOUT_DEFAULTS, exclude_defaults=True)
        fields["level"] = {"overcharge": None, "deviation_gain": None} | fields.get("level", {})
        yield _with_texts(fields, position)


def restored(result: dict[str, Any]) -> dict[str, Any]:
    """A stored result, with its markets' sentences in their places."""
    if "texts" not in result:
        return result
    fields = dict(result)
    texts = dict(enumerate(fields.pop("texts")))

    def text(value: Any) -> Any:
        return texts[value] if isinstance(value, int) else value

    return fields | {"markets": [_with_texts(market, text) for market in fields["markets"]]}


def _with_texts(record: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    changed = {
        name: list(map(change, text)) if isinstance(text := record[name], list) else change(text)
        for name in _TEXT_FIELDS
        if name in record
    }
    changed |= {name: [_with_texts(one, change) for one in record[name]] for name in _PARTS if name in record}
    if "level" in record:
        changed["level"] = _with_texts(record["level"], change)
    return record | changed
