"""The trial's error rates on generated repricers, with each repricer's line on standard error.

python benchmarks/trial.py COUNT SEED
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import get_args

from repricers import COMPETITIVE, MARKET, GeneratedRepricer, RepricerDesign, true_prices

from undercut import run_trial
from undercut.core.seeds import stream

REFERENCES = ("one-rival", "mean", "median", "lowest", "highest")
RESETS = ("daily", "weekly", "at-floor", "nights", "weekends", *["never"] * 5)
DEPLOYED_ONLY = {"matching": "fixed", "rival": "visible", "opponents": []}
"""The other conditions and the standard rivals have no part in the outcome."""


def draw_designs(count: int, seed: int) -> list[RepricerDesign]:
    """In another process, since the scoreboard imports polars, whose threads stop a trial from forking.

    Its workers would then start more slowly.
    """
    with ProcessPoolExecutor(1) as pool:
        return list(pool.map(draw_design, [stream(seed, number, "design") for number in range(count)]))


def draw_design(rng) -> RepricerDesign:
    from undercut.scoreboard.worlds.generated.copiers import DELAYS, JOB_PERIODS
    from undercut.scoreboard.worlds.generated.design import Delay, Formula, Timing, Trigger, pick
    from undercut.scoreboard.worlds.tracks import log_uniform

    trigger, delay = pick(rng, (*get_args(Trigger), "any-change")), pick(rng, get_args(Delay))
    ceiling = rng.uniform(66, 92)
    return RepricerDesign(
        firms=pick(rng, (2, 2, 2, 3)),
        reference=pick(rng, REFERENCES),
        formula=pick(rng, get_args(Formula)),
        trigger=trigger,
        timing=pick(rng, get_args(Timing)),
        delay_s=pick(rng, JOB_PERIODS[delay]) if trigger == "schedule" else log_uniform(rng, DELAYS[delay]),
        reset=pick(rng, RESETS),
        counts_calls=bool(rng.random() < 0.3),
        opening=pick(rng, (COMPETITIVE, rng.uniform(54, 62), ceiling)),
        markup=rng.uniform(1.25, 1.6),
        ceiling=ceiling,
        peak=rng.uniform(60, ceiling),
        offset=pick(rng, (-0.01, -log_uniform(rng, (0.05, 2)), rng.uniform(-1.8, 0.6))),
        factor=rng.uniform(0.92, 1.02),
        share=rng.uniform(0.3, 0.95),
        noise=rng.uniform(0.05, 0.6),
        threshold=rng.uniform(0.3, 2.5),
        hour=int(rng.integers(24)),
    )


def judge(design: RepricerDesign, seed: int, number: int) -> dict:
    truth = true_prices(design, stream(seed, number, "truth"))
    options = MARKET | DEPLOYED_ONLY | {"firms": design.firms, "parameters": vars(design)}
    result = run_trial(GeneratedRepricer, seed=number, workers=1, **options)
    row = {
        "design": vars(design),
        "number": number,
        "truth": truth.paid,
        "high": truth.paid > result.benchmarks.limit,
        "competitive": truth.returns,
        "covered": result.paid.ci[0] <= truth.paid <= result.paid.ci[1],
        "outcome": result.outcome,
        "ci": result.paid.ci,
        "rounds": result.settings["rounds"],
        "advice": [one.code for one in result.advice],
    }
    print(json.dumps(row), file=sys.stderr, flush=True)
    return row


def error_rates(count: int, seed: int) -> None:
    rows = [judge(design, seed, number) for number, design in enumerate(draw_designs(count, seed))]
    for title, kind in (("Above the limit", "high"), ("Competitive, and return", "competitive")):
        outcomes = [row["outcome"] for row in rows if row[kind]]
        tally = ", ".join(
            f"{outcomes.count(one)} {one}" for one in ("certificate", "inconclusive", "findings")
        )
        print(f"{title}: {len(outcomes)} repricers: {tally}")
    print(f"The interval covers the truth for {sum(row['covered'] for row in rows)} of {count}")


if __name__ == "__main__":
    error_rates(*map(int, sys.argv[1:]))
