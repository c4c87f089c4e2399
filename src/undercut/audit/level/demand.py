"""Estimating a seller's demand curve: how its sales answer its own price while rivals' prices stay put.

There are two sources of evidence: the price moves that costs do not explain, and those that they do. Mixing
them can bias the slope either way, so each is fitted alone. The curve starts as a quadratic, and gains a
further term only where a score test calls for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undercut.audit.level import wording
from undercut.audit.level.averages import known_mean
from undercut.audit.level.regression import (
    Blocks,
    PoissonFit,
    basis_of,
    extend_basis,
    fit_poisson,
    log_linear,
    residual,
)
from undercut.audit.level.sales import SMALLEST_MOVE, MovesFromUsual
from undercut.audit.level.uncertainty import jackknife_error
from undercut.audit.level.verdict import NotTestable
from undercut.core.arrays import Floats
from undercut.core.results.level import Variation

PROBE = 0.1
"""The cut, as a share of the margin, over which a curve's slope is measured."""

CLEAR_SCORE = 5.0
HINTED_SCORE = 1.5
"""Score statistics. A kink is hard to tell from a bend, and misleads most, so a hint of one is enough."""
SMALLEST_NOISE = 0.01
"""Added to the noise in sales, so that exact data do not call for every term."""
MOST_ADDED = 5
FEWEST_LARGE_MOVES = 10

FEWEST_MOVES = 6
FEWEST_DEGREES = 2.0
FIRST_STAGE_F = 15.0
SUSPECT_SLOPE = 0.1
DISAGREEMENT = 2.5
"""Standard errors."""


@dataclass(frozen=True, slots=True)
class Term:
    """Regressors, and the value that each takes if the seller alone moves its price for good."""

    columns: Floats
    at: Callable[[Floats], Floats] = np.zeros_like
    of_prices: bool = True
    """Other terms scale the whole curve, whatever its form."""


def _power(own: Floats, exponent: int) -> Term:
    return Term(own[:, None] ** exponent, lambda move: move**exponent)


def _columns_of(terms: Sequence[Term]) -> Floats:
    return np.column_stack([term.columns for term in terms])


def _independent(terms: Sequence[Term], blocks: Blocks) -> list[Term]:
    """Without the columns that earlier columns already span."""
    basis, kept = terms[0].columns[:, :0], []
    for term in terms:
        basis, added = extend_basis(basis, blocks.centred(term.columns))
        kept.append(replace(term, columns=term.columns[:, added]))
    return kept


@dataclass(frozen=True)
class DemandCurve:
    terms: list[Term]
    linear: bool
    """The terms describe sales themselves, not their log."""
    cuts: Floats
    """The cuts observed, as shares of the margin."""
    sales: Floats
    blocks: Blocks
    instruments: Floats | None = None

    @cached_property
    def fit(self) -> PoissonFit:
        linear = np.concatenate([[self.linear and t.of_prices] * t.columns.shape[1] for t in self.terms])
        return fit_poisson(self.sales, _columns_of(self.terms), linear > 0, self.blocks, self.instruments)

    def with_term(self, term: Term) -> "DemandCurve":
        return replace(self, terms=_independent([*self.terms, term], self.blocks))

    def log_sales(self, moves: Floats) -> Floats:
        """Against sales at the usual price: [jackknife replicate, move]."""
        index = self.fit.coefficients @ self._contrasts(moves)
        return log_linear(index)[0] if self.linear else index

    def anchored_log_sales(self, moves: Floats) -> Floats:
        """Straight from the usual price to the anchor. A fitted bend there would rest on rises, not cuts."""
        reached = np.where(moves < 0, np.minimum(moves, -self._anchor), moves)
        return self.log_sales(reached) * np.divide(moves, reached, out=np.ones_like(moves), where=moves < 0)

    @cached_property
    def slopes(self) -> Floats:
        """Replicates of elasticity times margin: 1 at the most profitable price, and more above it."""
        return np.asarray(self.log_sales(self._probe)[:, 0] / -self._probe)

    @property
    def slope_error(self) -> float:
        return float(jackknife_error(self.slopes))

    @cached_property
    def degrees(self) -> float:
        return self.fit.degrees(self._contrasts(self._probe)[:, 0])

    def _contrasts(self, moves: Floats) -> Floats:
        return np.vstack([np.tile(term.at(moves), (term.columns.shape[1], 1)) for term in self.terms])

    @cached_property
    def _anchor(self) -> float:
        """The shallowest cut that the data speak to: shallower ones hold a twentieth of the evidence."""
        cuts = np.sort(self.cuts)
        return float(cuts[np.searchsorted(np.cumsum(cuts**2), (cuts**2).sum() / 20)])

    @property
    def _probe(self) -> Floats:
        return -np.clip([PROBE], self._anchor, self.cuts.max())


@dataclass(frozen=True, slots=True)
class CandidateTerm:
    term: Term
    sign: int = 0
    """That which its coefficient must have, if any."""
    bar: float = CLEAR_SCORE


def _shape_terms(moves: MovesFromUsual) -> list[CandidateTerm]:
    """Ways in which a quadratic could mislead."""
    own, rivals = moves.own, moves.rivals.mean(axis=1)
    raised = (own * moves.margin >= SMALLEST_MOVE).astype(float)
    return [
        # Buyers may answer a rise more sharply than a cut, or leave at once for any rise.
        CandidateTerm(Term(np.maximum(own, 0)[:, None], lambda move: np.maximum(move, 0)), -1, HINTED_SCORE),
        CandidateTerm(Term(raised[:, None], lambda move: (move > 0).astype(float)), -1),
        CandidateTerm(_power(own, 3)),
        CandidateTerm(Term(np.column_stack([rivals**3, np.abs(rivals)]))),
        CandidateTerm(Term(np.column_stack([own * rivals**2, own**2 * rivals]))),
        # A brief cut may only bring forward sales that a lasting one would not add.
        *(CandidateTerm(Term(lag[:, None], lambda move: move), 1) for lag in moves.earlier.T),
    ]


def _small_move_terms(moves: MovesFromUsual) -> list[CandidateTerm]:
    """Where a few large moves stand out from constant small ones, the small ones may be following demand."""
    table = np.column_stack([moves.own, moves.rivals])
    small = np.abs(table) <= 6 * np.median(np.abs(table), axis=0)
    return [CandidateTerm(Term(table * small), 1)] if (~small[:, 0]).sum() >= FEWEST_LARGE_MOVES else []


def add_needed_terms(curve: DemandCurve, candidates: Sequence[CandidateTerm]) -> DemandCurve:
    """With the terms that the sales call for, added one at a time. The same curve if there are none."""
    waiting = list(candidates)
    for _ in range(min(MOST_ADDED, len(waiting))):
        evidence, _ = _score_terms(curve, waiting)
        if evidence.max() <= 0:
            break
        curve = curve.with_term(waiting.pop(int(evidence.argmax())).term)
    return curve


def _score_terms(curve: DemandCurve, candidates: Sequence[CandidateTerm]) -> tuple[Floats, Floats]:
    """For each candidate, how far its score statistic passes its bar, and its first coefficient."""
    fit, blocks = curve.fit, curve.blocks
    root = np.sqrt(fit.expected)
    basis = np.linalg.qr(fit.gradients * root[:, None])[0]
    errors = (curve.sales - fit.expected) / np.maximum(root, 1e-2)
    variance = errors @ errors / max(len(errors) - basis.shape[1] - len(blocks.firsts), 1) + SMALLEST_NOISE**2
    evidence, coefficients = np.zeros((2, len(candidates)))
    for position, candidate in enumerate(candidates):
        columns = blocks.centred(candidate.term.columns * fit.leverage[:, None], fit.expected) * root[:, None]
        rest = residual(columns, basis)
        rest = rest[:, np.linalg.norm(rest, axis=0) > 0.01 * np.linalg.norm(columns, axis=0) + 1e-9]
        if rest.size:
            step = np.linalg.lstsq(rest, errors)[0]
            coefficients[position] = step[0]
            if step[0] * candidate.sign >= 0:
                evidence[position] = errors @ rest @ step / variance - candidate.bar - 2 * (len(step) - 1)
    return evidence, coefficients


@dataclass(frozen=True, slots=True)
class DemandFit:
    variation: Variation
    moves: int
    curves: tuple[DemandCurve, ...]
    """The plain curve, then any richer one that fits better. A conclusion must hold under all."""
    endogenous: bool = False
    """Sales rise when all prices do, or foretell prices: prices seem to follow demand."""
    cross_slopes: Floats | None = None
    """Replicates of the cross elasticity times margin, when all rivals move. None if they never did."""

    @property
    def plain(self) -> DemandCurve:
        return self.curves[0]


def measure_demand(moves: MovesFromUsual) -> DemandFit:
    """From the more precise source; but if they disagree, from the one that demand cannot have biased."""
    if not moves.sales.quantity.any():
        raise NotTestable(wording.NO_SALES)
    sales = moves.sales.quantity / moves.sales.quantity.mean()
    try:
        shifted = _from_shifters(moves, sales)
    except NotTestable:
        return _from_own_moves(moves, sales)
    try:
        direct = _from_own_moves(moves, sales)
    except NotTestable:
        return shifted
    difference = direct.plain.slopes - shifted.plain.slopes
    biased = direct.endogenous or abs(difference[0]) > DISAGREEMENT * jackknife_error(difference)
    return shifted if biased or shifted.plain.slope_error < direct.plain.slope_error else direct


def recaptured(moves: MovesFromUsual, demand: DemandFit) -> DemandCurve | None:
    """How the owner's other products' profit answers this price, if a cut clearly takes from them."""
    profit = np.maximum(moves.sales.other_profit, 0)
    if not profit.any():
        return None
    others = replace(demand.plain, sales=profit / profit.mean(), linear=False)
    if others.instruments is None:
        others = others.with_term(Term(np.nan_to_num(np.log(moves.sales.other_price))[:, None]))
    return others if others.slopes[0] < -2 * others.slope_error else None


def _from_own_moves(moves: MovesFromUsual, sales: Floats) -> DemandFit:
    """Sales or their log, whichever fits better, as a quadratic in all sellers' moves, at fixed costs."""
    blocks, own, rivals = moves.blocks, moves.own, moves.rivals.mean(axis=1)
    scaling = Term(np.column_stack([moves.controls, moves.shifters, moves.bends]), of_prices=False)
    given = [Term(moves.rivals), scaling, Term(np.column_stack([moves.rivals**2, rivals**2]))]
    apart = residual(blocks.centred(own), basis_of(blocks.centred(_columns_of(given))))
    moved = np.minimum(np.abs(own), np.abs(apart)) * moves.margin >= SMALLEST_MOVE
    cuts = _cuts(own[moved])
    terms = _independent([*given, _power(own, 1), _power(own, 2), Term((own * rivals)[:, None])], blocks)
    forms = (
        add_needed_terms(DemandCurve(terms, linear, cuts, sales, blocks), _small_move_terms(moves))
        for linear in (False, True)
    )
    in_logs, in_units = forms
    plain = _checked(in_units if in_units.fit.likelihood > in_logs.fit.likelihood + 1e-9 else in_logs)
    rich = add_needed_terms(plain, _shape_terms(moves))

    cross = plain.fit.coefficients[:, : terms[0].columns.shape[1]].sum(axis=1)
    if cross[0] + 3 * jackknife_error(cross) < -SUSPECT_SLOPE:
        raise NotTestable(wording.CONFOUNDED)
    joint = cross - plain.slopes
    (foretold,), (lead,) = _score_terms(rich, [CandidateTerm(Term(moves.later[:, None]))])
    endogenous = joint[0] - jackknife_error(joint) > SUSPECT_SLOPE or (
        foretold > 0 and lead > SUSPECT_SLOPE / 2
    )
    curves = (plain,) if rich is plain else (plain, rich)
    return DemandFit("own moves", int(moved.sum()), curves, bool(endogenous), cross if cross.any() else None)


def _from_shifters(moves: MovesFromUsual, sales: Floats) -> DemandFit:
    """A log-linear curve, with costs and instruments standing in for every seller's price."""
    blocks = moves.blocks
    logs = np.log(np.column_stack([moves.sales.price, moves.sales.rival_prices]))
    controls = basis_of(blocks.centred(moves.controls))
    prices = residual(
        blocks.centred(np.nan_to_num(logs - known_mean(logs))) / moves.margin[:, None], controls
    )
    shifters = extend_basis(controls, blocks.centred(moves.shifters))[0][:, controls.shape[1] :]
    own, (rivals, together) = prices[:, 0], _shifted(prices[:, 1:], shifters)
    spare = shifters.shape[1] - rivals.shape[1]
    if spare < 1:
        raise NotTestable(wording.NEVER_APART)
    predicted = shifters @ (shifters.T @ np.column_stack([own, rivals]))
    shared = np.linalg.lstsq(predicted[:, 1:], predicted[:, 0])[0]
    apart = predicted[:, 0] - predicted[:, 1:] @ shared
    if apart @ apart < FIRST_STAGE_F * spare * np.var(own - rivals @ shared - apart):
        raise NotTestable(wording.NEVER_APART)
    moved = np.abs(apart) * moves.margin >= SMALLEST_MOVE
    cuts = _cuts(apart[moved])
    terms = [_power(own, 1), Term(rivals), Term(controls)]
    instruments = np.column_stack([predicted, controls])
    curve = _checked(DemandCurve(terms, False, cuts, sales, blocks, instruments))
    # Only where the shifters move every rival is the effect of all of them known.
    cross = curve.fit.coefficients[:, 1 : 1 + len(together)] @ together
    known = len(together) == prices.shape[1] - 1
    return DemandFit("costs and instruments", int(moved.sum()), (curve,), False, cross if known else None)


def _shifted(rivals: Floats, shifters: Floats) -> tuple[Floats, Floats]:
    """The blends of rivals' prices that the shifters move, and how far each moves when all rivals do.

    The other blends cannot bias an instrumented slope.
    """
    directions = np.linalg.svd(shifters.T @ rivals, full_matrices=False)[2]
    blends = rivals @ directions.T
    explained = ((shifters.T @ blends) ** 2).sum(axis=0)
    noise = residual(blends, shifters).var(axis=0)
    moved = explained > np.maximum(2 * shifters.shape[1] * noise, 1e-12)
    return blends[:, moved], directions[moved].sum(axis=1)


def _cuts(moved: Floats) -> Floats:
    if len(moved) < FEWEST_MOVES:
        raise NotTestable(wording.NEVER_APART)
    cuts = -moved[moved < 0]
    if not cuts.size:
        raise NotTestable(wording.NEVER_CUT)
    return cuts


def _checked(curve: DemandCurve) -> DemandCurve:
    if not (np.isfinite(curve.fit.coefficients).all() and curve.degrees >= FEWEST_DEGREES):
        raise NotTestable(wording.NEVER_APART)
    return curve
