"""The method's constants, and the record of every choice that its text leaves open."""

from typing import Any

from undercut.audit import reactions, sellers
from undercut.audit.aac import alignment, cartel_screens, nulls, parallelism, time_series
from undercut.audit.options import AuditOptions
from undercut.core.results.base import Severity

WEIGHTS = {
    "ppi": 0.25,
    "lead": 0.15,
    "reaction_speed": 0.20,
    "ratchet": 0.15,
    "floor_rigidity": 0.10,
    "null_significance": 0.15,
}
RISK_THRESHOLD = 0.30
RISK_PLACES = 6
FALSE_DISCOVERY_RATE = 0.05

AUTOMATED_EVENTS = 20
AUTOMATED_QUICK_SHARE = 0.9
AUTOMATED_FOLLOW_RATE = 0.5

SEVERITIES: dict[str, Severity] = {
    "commingling": "critical",
    "automated_agent": "high",
    "high_delegation": "high",
    "price_lead": "medium",
    "asymmetric_response": "medium",
    "beyond_competitive_nulls": "medium",
    "variance_screen": "information",
    "level_break": "information",
    "volatility_break": "information",
    "benford": "information",
}

HYPOTHESES = {
    "adf_leader": "The leader's returns have a unit root.",
    "adf_follower": "The follower's returns have a unit root.",
    "granger": "The leader's past returns do not help to predict the follower's.",
    "granger_reverse": "The follower's past returns do not help to predict the leader's.",
    "asymmetry": time_series.ASYMMETRY_NULL,
    "null_calibration": nulls.NULL,
    **sellers.HYPOTHESES,
}

LIMITS = (
    "This method cannot see a price that is high and steady. Algorithms that have learned to keep prices up "
    "hardly move once they settle, which leaves nothing to correlate, so such a market can get a "
    "certificate. Seeing it takes a benchmark, such as costs or a period of known competition, and this "
    "method uses none.",
    "A reaction time is only as exact as the timestamps in the data. Prices collected one after another can "
    "look like quick reactions.",
    "Three kinds of competitive market were simulated. Real competition can take other forms, and those can "
    "also make prices move together.",
    "No index or flag shows that sellers agreed on anything. That is a question of law.",
    sellers.LIMIT,
)


def parameters(options: AuditOptions) -> dict[str, Any]:
    return {
        "alignment": {
            "step": "the finer of the two median row spacings, rounded to whole seconds",
            "max_cells": alignment.MAX_CELLS,
            "ladder_s": list(alignment.LADDER_S),
            "span": "from the later first row to the market's last row, with no back-fill",
            "min_changes": alignment.MIN_CHANGES,
            "returns_rounded_to": reactions.ROUNDING,
        },
        "stationarity": {"trend": "constant", "lags": time_series.ADF_LAGS, "level": time_series.ADF_LEVEL},
        "parallelism": {
            "horizons_s": list(parallelism.HORIZONS_S),
            "max_lag": parallelism.MAX_LAG,
            "lagged": "all three terms; the leader reads beyond the window and is zero beyond the sample",
            "windows": "tumbling, of the whole steps that fit; the partial last one is dropped",
            "constant_window": "skipped and counted",
            "min_points": parallelism.MIN_POINTS,
            "min_windows": parallelism.MIN_WINDOWS,
            "weights": {
                "pearson": parallelism.PEARSON_WEIGHT,
                "spearman": parallelism.SPEARMAN_WEIGHT,
                "concordance": parallelism.CONCORDANCE_WEIGHT,
            },
            "ranks": "mid-ranks, zeros included",
            "concordance": "over the periods where both moved; 0 if there are none",
            "equal_composites": "the smallest absolute lag, then the positive one",
        },
        "granger": {
            "max_lag": time_series.GRANGER_MAX_LAG,
            "returns_per_lag": time_series.RETURNS_PER_LAG,
            "sample": "one for all lags",
            "equal_p": "the shortest lag",
            "lead_level": time_series.LEAD_LEVEL,
            "flag": "significant after correction, while the reverse direction is not",
            "direction": "both orders of each pair are scored",
        },
        "matching": {
            "sizes": "simple returns",
            "material_size": reactions.MATERIAL_SIZE,
            "follow_share": reactions.FOLLOW_SHARE,
            "horizon_s": reactions.HORIZON_S,
            "equal_timestamp": "not subsequent",
            "responses": "one may serve several triggers",
            "last_horizon": "its triggers are dropped",
            "latency": "the median over followed triggers; speed is 0 if there are none",
        },
        "automated_agent": {
            "min_followed": AUTOMATED_EVENTS,
            "quick_below_s": options.automated_threshold_s,
            "min_quick_share": AUTOMATED_QUICK_SHARE,
            "min_follow_rate": AUTOMATED_FOLLOW_RATE,
        },
        "asymmetry": {
            "max_lag": time_series.ASYMMETRY_MAX_LAG,
            "test": "two-sided Wald F with ordinary errors; flagged only if rises exceed cuts",
            "min_rises_and_cuts": time_series.MIN_EACH_WAY,
            "ratchet_gaps": "follow rate max(up - down, 0); the others max(a - b, 0) / (a + b) on medians",
            "never_followed": "pass-through 0 and a latency of one horizon",
            "floor_rigidity": "the share of cuts with no matched response",
        },
        **sellers.seller_parameters(options, as_published=True),
        "screens": {
            "grid": "each seller's own",
            "variance_window_s": cartel_screens.VARIANCE_WINDOW_S,
            "variance_share": cartel_screens.STEADY_SHARE,
            "breaks": 1,
            "break_trim": cartel_screens.BREAK_TRIM,
            "benford_min_prices": cartel_screens.BENFORD_MIN_PRICES,
            "level": cartel_screens.SCREEN_LEVEL,
            "feed_risk": False,
        },
        "nulls": {
            "draws": nulls.DRAWS,
            "shocks": "Gaussian, shared by the three worlds, seeded from the input hash",
            "p": "(1 + draws at least as large) / (1 + draws)",
            "common_correlation": nulls.COMMON_CORRELATION,
            "pass_through": nulls.PASS_THROUGH,
            "follower_delay_s": nulls.FOLLOWER_DELAY_S,
            "follower_delay": "rounded to whole steps, at least one",
            "horizon": "each draw's own headline",
            "significance": "1 - the largest of the three p",
        },
        "composite": {
            "weights": WEIGHTS,
            "missing_parts": "count 0, with no reweighting; a pair with no PPI is unscored",
            "correction": "Benjamini-Hochberg over the whole audit; it gates flags, not the composite",
            "false_discovery_rate": FALSE_DISCOVERY_RATE,
            "risk_places": RISK_PLACES,
            "risk_threshold": RISK_THRESHOLD,
        },
        "severities": SEVERITIES,
    }
