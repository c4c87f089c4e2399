"""What the scoreboard says in words."""

from undercut.core.results.scoreboard import Score, ScoreboardResult
from undercut.report.formats import listing, percent
from undercut.scoreboard.world import FILE_FAMILIES

FILE_NOTES = [
    "A file of chains, catalogues or real prices counts as one market, with the outcome of its whole audit.",
    "A copier is cleared if its file gets a certificate, or its pair is called clear or responsive.",
    "A start is covered if a late copier that was found began within the stated interval.",
    "A bound is true if it reaches the share of rises really repeated, or 90%.",
    "Real rivals beside a planted copier may have findings of their own, so there only the true pair counts.",
]
WATCH_NOTE = "A file is watched for 104 weeks, or until its copier is caught. Any alarm counts as a finding."


def verdict(result: ScoreboardResult) -> str:
    return " ".join(_sentence(score) for score in result.totals[0].scores)


def _sentence(score: Score) -> str:
    rates = {"competitive": score.false_findings, "coordinated": score.detections}
    shares = [
        f"{rate.count:,} of {rate.markets:,} {truth} markets ({percent(rate.estimate, 1)})"
        for truth, rate in rates.items()
        if rate
    ]
    if not shares:
        return f"{score.method} met no market that is clearly competitive or coordinated."
    return f"{score.method} gave findings in {listing(shares)}."


def settings(result: ScoreboardResult) -> list[tuple[str, str]]:
    draws_markets = any(world.family not in FILE_FAMILIES for world in result.worlds)
    sizes = {
        "Worlds": len(result.worlds),
        "Markets a world": result.markets_per_world if draws_markets else None,
        "Files a world": result.files_per_world,
    }
    return [*((name, f"{size:,}") for name, size in sizes.items() if size), ("Seed", str(result.seed))]


def reading_notes(result: ScoreboardResult) -> list[str]:
    moves = result.enough_moves
    return [
        "Each rate is followed by its exact 95% binomial interval. All methods audit the same markets.",
        "A false finding is a competitive market with findings. A detection is a coordinated market with "
        "findings, and a false certificate is a coordinated market with a certificate.",
        f"A market has enough moves when each seller made at least {moves} rises and {moves} cuts, or, where "
        "the level is under test, when its world supplies the data for that test.",
        *(FILE_NOTES if result.files_per_world else []),
        *[WATCH_NOTE] * (result.worlds[0].family == "watch"),
        "In a hard case the data hide most of the truth, or all of it.",
        "The truth is simulated. Overall rates depend on the mix of worlds, and real markets may differ "
        "from all of them.",
    ]
