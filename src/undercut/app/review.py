"""Proposed matches under review. They are kept as an ordinary side file, which any later run can use."""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from undercut.app.survey import reading_options
from undercut.app.workspace import (
    IGNORE,
    PRICES,
    CaseRecord,
    Storage,
    Upload,
    Workspace,
    fingerprint,
    place_file,
    save,
)
from undercut.core.runner import Progress
from undercut.panel.export import guard
from undercut.panel.side_tables.products import MATCH_COLUMNS, NO, REVIEW, SURE, YES

FILE_NAME, ROLE = "matches.csv", "products"
# A number is one word with its decimals, fraction or plus, so that 2.5 differs from 5.2, and 4 from 4+.
_PIECES = re.compile(r"\d+(?:[.,/]\d+)*\+?|[^\W\d_]+\+?|[\W_]+")


class ReviewRow(NamedTuple):
    """A row of matches.csv, less its status, and what helps to judge it."""

    seller: str
    product: str
    item: str
    score: float | None
    text: str | None
    """None for a product of an earlier decision, which these prices lack."""
    price: float | None


class Proposal(NamedTuple):
    """Whether a product is the same as the one that stands for its item. Each side lists its rows."""

    anchor: list[int]
    candidate: list[int]
    sure: bool


class Review(BaseModel):
    stamp: str
    """Of the prices and the answers from which it was made."""
    upload: int | None = None
    """The number of its file. None until the server has placed it."""
    rows: list[ReviewRow] = []
    statuses: list[str] = []
    proposals: list[Proposal] = []
    """The doubtful ones first."""

    def status(self, proposal: Proposal) -> str:
        return self.statuses[proposal.candidate[0]]

    def counts(self) -> Counter[str]:
        return Counter(map(self.status, self.proposals))

    def decide(self, number: int, status: str) -> dict[int, str]:
        """A status of `REVIEW` undoes a decision. Returns the status of each proposal of the same item."""
        chosen = self.proposals[number]
        related = {n: one for n, one in enumerate(self.proposals) if one.anchor == chosen.anchor}
        self._set(chosen.candidate, SURE if status == REVIEW and chosen.sure else status)
        sellers = {self.rows[row].seller for row in chosen.candidate}
        for other in related.values():
            # Of one seller's alternatives, at most one is the same thing.
            rivals = not sellers.isdisjoint(self.rows[row].seller for row in other.candidate)
            if status == YES and rivals and self.status(other) == REVIEW:
                self._set(other.candidate, NO)
        now = {n: self.status(one) for n, one in related.items()}
        # Sellers that share the anchor's name are still joined when all others are rejected.
        fallback = SURE if chosen.anchor[1:] else REVIEW if REVIEW in now.values() else NO
        self._set(chosen.anchor, next((one for one in (SURE, YES) if one in now.values()), fallback))
        return now

    def _set(self, rows: list[int], status: str) -> None:
        for row in rows:
            self.statuses[row] = status

    def as_csv(self) -> bytes:
        writer = csv.writer(text := io.StringIO())
        writer.writerow(MATCH_COLUMNS.names())
        for row, status in zip(self.rows, self.statuses, strict=True):
            writer.writerow([*map(guard, row[:3]), row.score, status])
        return codecs.BOM_UTF8 + text.getvalue().encode()


def marked_words(text: str, other: str) -> list[tuple[str, bool]]:
    """The pieces of a name, each with whether it is a word that the other name lacks."""
    theirs = set(_PIECES.findall(other.casefold()))
    return [(piece, piece[0].isalnum() and piece.casefold() not in theirs) for piece in _PIECES.findall(text)]


def _path(storage: Storage, case: CaseRecord) -> Path:
    return storage.cache(case) / "review.json"


def _lists(case: CaseRecord) -> list[Upload]:
    """The files that hold a list of products. A watch may have taken some already."""
    return [upload for upload in case.uploads if ROLE in upload.roles.values()]


def _own_options(case: CaseRecord) -> dict[str, dict[str, Any]]:
    return {key: own for upload in case.pending if upload.has_prices for key, own in upload.tables.items()}


def _stamp(case: CaseRecord) -> str:
    tables = {key: own for key, own in _own_options(case).items() if own.get("role", PRICES) == PRICES}
    prices = [upload.number for upload in case.pending if upload.has_prices]
    return fingerprint(prices, reading_options(case) | {"table": tables})


def current_review(storage: Storage, case: CaseRecord) -> Review | None:
    """None if the prices, the answers or the list of products have changed since it was made."""
    with suppress(OSError, ValidationError):
        review = Review.model_validate_json(_path(storage, case).read_bytes())
        if review.stamp == _stamp(case) and review.upload in (
            None,
            *(one.number for one in _lists(case)[-1:]),
        ):
            return review
    return None


def propose_matches(storage: Storage, case: CaseRecord, progress: Progress) -> None:
    """Runs in a worker. Whatever an earlier list of products decided is kept."""
    from undercut.api.match import find_matches  # the server has no need of scipy

    files = [storage.path(case, upload) for upload in case.pending if upload.has_prices]
    options = reading_options(case) | {"table": _own_options(case)}
    for upload in (one for one in _lists(case)[-1:] if not one.has_prices):
        options[ROLE] = storage.path(case, upload)
        options["table"] |= upload.tables
    matches, products = find_matches(files, options, progress, lambda warning: None)
    details = products.frame.select("seller", "product", "text", "price")
    found = matches.join(details, ["seller", "product"], how="left", maintain_order="left")
    rows, statuses = [ReviewRow(*row) for row in found.drop("status").iter_rows()], found["status"].to_list()
    review = Review(stamp=_stamp(case), rows=rows, statuses=statuses, proposals=_proposals(rows, statuses))
    save(_path(storage, case), review.model_dump_json())


def _proposals(rows: list[ReviewRow], statuses: list[str]) -> list[Proposal]:
    items: dict[str, dict[tuple[str, ...], list[int]]] = {}
    for number, row in enumerate(rows):
        name = (row.product.casefold(), (row.text or "").casefold(), statuses[number])
        items.setdefault(row.item, {}).setdefault(name, []).append(number)
    proposals = []
    for named in items.values():
        groups = list(named.values())
        groups = groups if groups[1:] else [[row] for row in groups[0]]
        sellers = Counter(rows[row].seller for group in groups for row in group)
        anchor, *others = sorted(
            groups,
            key=lambda g: (
                (SURE, YES, REVIEW, NO).index(statuses[g[0]]),
                sellers[rows[g[0]].seller],
                -(rows[g[0]].score or 0),
            ),
        )
        proposals += [Proposal(anchor, other, statuses[other[0]] == SURE) for other in others]

    def order(proposal: Proposal) -> tuple[int, float]:
        status, score = statuses[proposal.candidate[0]], rows[proposal.candidate[0]].score or 0
        return (REVIEW, SURE, YES, NO).index(status), -score if status == REVIEW else score

    return sorted(proposals, key=order)


def keep(workspace: Workspace, number: int, review: Review) -> None:
    """Make the review the case's list of products. A list that the user brought stays, marked as unused."""
    with workspace.editing(number) as case:
        replaced = [one for one in _lists(case) if not one.taken]
        for upload in replaced:
            for key in [key for key, role in upload.roles.items() if role == ROLE]:
                upload.confirm_role(key, IGNORE)
        (path := workspace.scratch() / f"{number}-{FILE_NAME}").write_bytes(review.as_csv())
        review.upload = place_file(workspace.storage, case, path, FILE_NAME, ROLE).number
    save(_path(workspace.storage, case), review.model_dump_json())
    for upload in (one for one in replaced if one.name == FILE_NAME):
        workspace.remove_file(number, upload.number)
