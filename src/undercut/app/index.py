"""An audit's index: its result cut into rows of SQLite, so that a page reads only what it shows.

The index also holds the laid-out opening pages, and points into the stored prices for the charts.
"""

import json
import re
import sqlite3
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from undercut.app.stored_prices import SeriesRows, StoredPrices, store_prices
from undercut.app.wording import reworded, shown, shown_blocks
from undercut.app.workspace import CaseRecord, Storage
from undercut.audit.ranking import WORST_FIRST
from undercut.core.releases import VERSION
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.exhibits import Exhibits
from undercut.core.results.firms import FirmPair
from undercut.core.runner import Progress
from undercut.evidence.chain import ISSUED
from undercut.evidence.folder import open_result
from undercut.panel.export import write_csv
from undercut.panel.model import ALL
from undercut.report.audit import aac, appendix, overview
from undercut.report.audit.appendix import untested_section
from undercut.report.audit.firms import answer, pages, ranking, words
from undercut.report.audit.firms.level import vendors_section
from undercut.report.audit.firms.market import NO_RIVALS, grounds_of
from undercut.report.audit.sellers import sellers_section
from undercut.report.audit.words import OUTCOMES, TITLES, by_evidence, market_name, name_of, radius_km, short
from undercut.report.document import Badge, Block, Document

INDEX, MARKETS_TABLE = "index.sqlite", "markets.csv"
LAYOUT = 6
"""Raise it when the tables change, and every index is made again."""
SCHEMA = """
CREATE TABLE parts (name TEXT PRIMARY KEY, json TEXT);
CREATE TABLE records (kind TEXT, number INT, json TEXT, PRIMARY KEY (kind, number));
CREATE TABLE pairs (
    number INTEGER PRIMARY KEY, leader INT, follower INT, leader_name TEXT, follower_name TEXT, result TEXT,
    tone TEXT, rises INT, rises_text TEXT, share REAL, share_text TEXT, in_step REAL, in_step_text TEXT,
    delay REAL, delay_text TEXT, serious INT, first_alike INT, words TEXT
);
CREATE TABLE firms (
    number INTEGER PRIMARY KEY, firm TEXT, name TEXT, result TEXT, tone TEXT, outlets INT, rivals INT,
    follows INT, leads INT, words TEXT
);
CREATE TABLE markets (
    number INTEGER PRIMARY KEY, market TEXT, product INT, name TEXT, result TEXT, tone TEXT, grounds TEXT,
    sellers INT, alone INT, words TEXT
);
CREATE TABLE products (
    number INTEGER PRIMARY KEY, product TEXT, name TEXT, result TEXT, tone TEXT, markets INT, findings INT,
    words TEXT
);
CREATE TABLE outlets (market INT, firm INT, seller TEXT, first_row INT, row_count INT);
CREATE TABLE meetings (pair INT, market INT, PRIMARY KEY (pair, market)) WITHOUT ROWID;
CREATE INDEX meetings_by_market ON meetings (market);
CREATE INDEX outlets_by_market ON outlets (market);
CREATE INDEX outlets_by_firm ON outlets (firm, market);
CREATE INDEX pairs_by_leader ON pairs (leader, follower);
CREATE INDEX pairs_by_follower ON pairs (follower);
"""
STAGE, STEPS = "Preparing to explore", 4
OUTLET_PAIRS = 100
"""How many pairs of outlets to keep for a market. Its page lists fewer."""
FIRST_MARKETS = 10
_WORST_TONE_FIRST = ("alert", "caution", "neutral", "good")
_NEVER_COMPARED = Badge("Never compared")
_WORD, _APOSTROPHE = re.compile(r"[^\W_]+"), re.compile("['’]")


def _cache_key(storage: Storage, case: CaseRecord) -> list[Any]:
    receipt = storage.receipt(case)
    return [LAYOUT, VERSION, receipt and receipt.body.document]


def searchable(*names: str) -> str:
    """The names' words, without letter case, accents or punctuation, and with a space on each side."""
    text = unicodedata.normalize("NFKD", " ".join(names)).casefold()
    text = text if text.isascii() else "".join(c for c in text if not unicodedata.combining(c))
    return f" {' '.join(_WORD.findall(_APOSTROPHE.sub('', text)))} "


def _found_by(name: str, *others: str) -> str:
    """A row's own name comes before the bar, so that a search can put its matches first."""
    return f"{searchable(name)}|{searchable(*others)}"


class StoredRecords(Sequence[Any]):
    """Stands in for a result's markets or firms, and reads only those that the reports' code asks for."""

    def __init__(self, index: "AuditIndex", kind: str, shape: type[MarketResult | FirmPair]) -> None:
        self._index, self._kind, self._shape = index, kind, shape

    def __len__(self) -> int:
        return int(self._index.counts[self._kind])

    def __getitem__(self, at: Any) -> Any:
        found = self._index.rows("SELECT json FROM records WHERE kind = ? AND number = ?", self._kind, at + 1)
        return self._shape.model_validate_json(found[0]["json"])  # its IndexError ends a loop


class AuditIndex:
    def __init__(self, connection: sqlite3.Connection, cache: Path) -> None:
        self._connection, self.cache = connection, cache

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        return self._connection.execute(query, values).fetchall()

    def row(self, table: str, number: int) -> sqlite3.Row | None:
        return next(iter(self.rows(f"SELECT * FROM {table} WHERE number = ?", number)), None)

    def part(self, name: str) -> Any:
        return json.loads(self.rows("SELECT json FROM parts WHERE name = ?", name)[0]["json"])

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(self.part("counts"))

    @cached_property
    def result(self) -> AuditResult:
        """The result, whose markets and firms are read on demand. Markets are in order of rank."""
        stored = {
            "markets": StoredRecords(self, "markets", MarketResult),
            "firms": StoredRecords(self, "pairs", FirmPair),
        }
        return AuditResult.model_validate(self.part("head")).model_copy(update=stored)


@contextmanager
def open_index(storage: Storage, case: CaseRecord) -> Iterator[AuditIndex | None]:
    """None if there is no index of the result as it stands."""
    path, found = storage.cache(case) / INDEX, None
    if not path.is_file():
        yield None
        return
    # Not a URI, which cannot name a network drive.
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        connection.row_factory = sqlite3.Row
        index = AuditIndex(connection, path.parent)
        with suppress(sqlite3.DatabaseError):
            found = index if index.part("stamp") == _cache_key(storage, case) else None
        yield found


def index_stored_audit(storage: Storage, case: CaseRecord, progress: Progress) -> dict[str, Any]:
    progress(STAGE, 0, STEPS)
    return index_audit(storage, case, open_result(storage.result(case), AuditResult), progress)


def index_audit(
    storage: Storage, case: CaseRecord, result: AuditResult, progress: Progress
) -> dict[str, Any]:
    progress(STAGE, 0, STEPS)
    (cache := storage.cache(case)).mkdir(parents=True, exist_ok=True)
    prices = store_prices(storage, case, result)
    messages = prices.messages
    progress(STAGE, 1, STEPS)
    (cache / MARKETS_TABLE).write_bytes(write_csv(result.to_frame("markets")))
    made_from = _cache_key(storage, case)
    sides = {role: reworded(reading, messages) for role, reading in result.side_readings.items()}
    result = result.model_copy(update={"reading": reworded(result.reading, messages), "side_readings": sides})
    receipt = storage.receipt(case)
    byline = overview.byline(result, receipt.body.details.get(ISSUED) if receipt else None)
    opening = replace(_opening(result, made_from[-1]), byline=list(byline.items()))
    content = _tables(result, prices)
    progress(STAGE, 2, STEPS)
    account = [appendix.reading_section(result), untested_section(result), appendix.method_section(result)]
    head = result.model_copy(update={"markets": (), "firms": (), "sellers": (), "exhibits": Exhibits()})
    parts = {
        "stamp": made_from,
        "head": head.model_dump(mode="json"),
        "counts": {name: len(rows) for name, rows in content.items()}
        | {"unmatched": int(answer.compared_little(result))},
        "clock": prices.clock,
        "scored_pairs": prices.scored_pairs,
        "opening": shown(opening, cache),
        "account": shown_blocks(account, cache),
    }
    progress(STAGE, 3, STEPS)
    rest = {"parts": ((name, json.dumps(part)) for name, part in parts.items()), "records": _records(result)}
    _write(cache / INDEX, content | rest)
    progress(STAGE, STEPS, STEPS)
    return {"outcome": result.outcome, "headline": opening.headline or opening.title}


def _write(path: Path, content: dict[str, Any]) -> None:
    (draft := path.with_suffix(".draft")).unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection, connection:
        connection.executescript(SCHEMA)
        for table, rows in content.items():
            width = len(connection.execute(f"SELECT * FROM {table}").description)
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * width)})", rows)
    draft.replace(path)


def _opening(result: AuditResult, document_hash: str) -> Document:
    places = overview.map_figures(result)
    decided = sellers_section(result)
    blocks: list[Block]
    if result.scope:
        headline, verdict = answer.answer(result)
        anchors = set(map(words.anchor, range(len(result.firms))))
        summary, grid = pages.first_page(result, anchors, document_hash)
        blocks = [*summary, *grid, *places]
        vendors = vendors_section(result.vendors, chart=not answer.vendors_decide(result))
        sections = [*pages.exhibit_sections(result), vendors, decided, pages.scope_section(result)]
    else:
        headline, verdict, sections = "", aac.verdict(result), [decided]
        top = result.ranked()[:FIRST_MARKETS]
        ranking = aac.ranking_table(result, top, {f"market-{market.rank}" for market in top})
        blocks = [*aac.outcome_blocks(result), ranking, *places, *aac.scope_blocks(result, document_hash)]
    tone = OUTCOMES[result.outcome].tone
    title, subtitle = TITLES[result.outcome], answer.subtitle(result)
    return Document("", title, verdict, blocks, sections, document_hash, tone, headline, subtitle)


def _records(result: AuditResult) -> Iterator[tuple[str, int, str]]:
    for number, pair in enumerate(result.firms, 1):
        yield "pairs", number, pair.model_dump_json()
    for market in result.markets:
        yield "markets", market.rank, _abridged(market).model_dump_json()


def _abridged(market: MarketResult) -> MarketResult:
    if len(market.pairs) <= OUTLET_PAIRS:
        return market
    alike = sorted(market.pairs, key=lambda pair: (pair.status != "finding", -(pair.indices.ppi or 0)))
    kept = {id(pair): pair for order in (by_evidence(market.pairs), alike) for pair in order[:OUTLET_PAIRS]}
    return market.model_copy(update={"pairs": tuple(kept.values())})


def _tables(result: AuditResult, prices: StoredPrices) -> dict[str, list[tuple[Any, ...]]]:
    ranked, by_radius = result.ranked(), radius_km(result) is not None
    compared = (name for pair in result.firms for name in (pair.follower, pair.leader))
    firms = _numbered([*compared, *(result.scope.never_compared if result.scope else ())])
    products = _numbered(market.product for market in sorted(ranked, key=lambda one: _is_alone(result, one)))
    outlets, markets = [], []
    sellers: dict[str, set[str]] = defaultdict(set)
    for market in ranked:
        names = dict.fromkeys([market_name(result, market), market.product])
        for seller in market.sellers:
            held = prices.series.get(
                ("" if by_radius else market.market, market.product, seller), SeriesRows([seller])
            )
            for owner in held.owners:
                outlets.append((market.rank, firms.get(owner), seller, held.first_row, held.rows))
                sellers[owner].add(seller)
            names |= dict.fromkeys([result.labels.get(seller, seller), *held.owners])
        grounds = grounds_of(market) if result.scope else ""
        named = market.rank, market.market, products[market.product], market_name(result, market)
        facts = len(market.sellers), _is_alone(result, market), _found_by(*names)
        markets.append((*named, *_badge(OUTCOMES[market.outcome]), grounds, *facts))
    ranks = {(market.market, market.product): market.rank for market in ranked}
    return {
        "meetings": [(pair, ranks[place]) for pair, places in prices.places.items() for place in places],
        "pairs": list(_pair_rows(result, firms)),
        "firms": list(_firm_rows(result, firms, sellers)),
        "markets": markets,
        "products": list(_product_rows(ranked, products)),
        "outlets": outlets,
    }


def _is_alone(result: AuditResult, market: MarketResult) -> bool:
    """Nothing was tested there. In a catalogue, such markets outrank and would bury those that were."""
    return result.scope is not None and grounds_of(market) == NO_RIVALS


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}


def _badge(badge: Badge) -> tuple[str, str]:
    return badge.text, f"{badge.tone} {badge.hue}".rstrip()


def _pair_rows(result: AuditResult, firms: dict[str, int]) -> Iterator[tuple[Any, ...]]:
    repeats = words.basket_repeats(result.firms)
    for number, pair in enumerate(result.firms, 1):
        texts = ranking.pair_figures(result, pair)
        figures = {
            "Rises": pair.rises,
            "Share followed": pair.share.estimate,
            "In step": pair.in_step and pair.in_step.estimate,
            "Usual delay": pair.median_delay_s,
        }
        if part := words.share_in_part(pair):
            texts["Share followed"] += f"; {part}"
        # What each is sorted by, and what is shown.
        cells = [
            (value if texts[name][0].isdigit() else None, texts[name]) for name, value in figures.items()
        ]
        yield (
            *(number, firms[pair.leader], firms[pair.follower], *words.row_names(result, pair)),
            *_badge(words.badge(pair)),
            *chain.from_iterable(cells),
            pair.bars_certificate,
            repeats.get(number - 1, number - 1) + 1,
            _found_by(
                " ".join(result.labels.get(firm, firm) for firm in (pair.leader, pair.follower, *pair.basket))
            ),
        )


def _firm_rows(
    result: AuditResult, firms: dict[str, int], sellers: dict[str, set[str]]
) -> Iterator[tuple[Any, ...]]:
    """A firm is marked by how it responds to others. To be followed is no fault."""
    own: dict[str, list[Badge]] = defaultdict(list)
    for pair in result.firms:
        own[pair.follower].append(words.badge(pair))
    named = [pair for pair in result.firms if pair.status in ("finding", "follows")]
    leads, follows = Counter(pair.leader for pair in named), Counter(pair.follower for pair in named)
    for firm, number in firms.items():
        worst = min(own[firm], key=lambda badge: _WORST_TONE_FIRST.index(badge.tone), default=_NEVER_COMPARED)
        counts = (
            len(sellers[firm]) or None,
            len(own[firm]),
            follows[firm],
            leads[firm],
        )
        found_by = _found_by(result.labels.get(firm, firm), firm)
        yield number, firm, name_of(result, firm), *_badge(worst), *counts, found_by


def _product_rows(markets: Sequence[MarketResult], products: dict[str, int]) -> Iterator[tuple[Any, ...]]:
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for market in markets:
        outcomes[market.product][market.outcome] += 1
    for product, number in products.items():
        own, name = outcomes[product], "The one product" if product == ALL else short(product)
        worst = OUTCOMES[next(outcome for outcome in WORST_FIRST if own[outcome])]
        yield number, product, name, *_badge(worst), own.total(), own["findings"], _found_by(product)
