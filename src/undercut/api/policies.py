"""Probing and drawing agents that are already trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from undercut.core.errors import InputError
from undercut.evidence.log import PathLike
from undercut.lab.external_policies import ProbedAgents, probe_lineup


def probe_agents(agents: Sequence[Any], *, seed: int = 1, **settings: Any) -> ProbedAgents:
    """Run a study's probes on frozen copies of trained agents. The agents themselves are left as they are.

    Args:
        agents: One for each firm. Each is a saved policy, an object with a method `price`, a class, or a
            function from the PettingZoo environment's observation to its action.
        seed: Draws the market's shocks.
        settings: The keys of a study's [market] and [probes], and `rival`. Saved policies bring the market
            that trained them, which these then change.

    Raises:
        InputError: If a setting is not valid, or an agent breaks the protocol.
    """
    if not isinstance(agents, Sequence) or isinstance(agents, str) or len(agents) < 2:
        raise InputError(
            "Give a list of agents, one for each firm. To probe one against itself, list it twice."
        )
    return probe_lineup(agents, settings, seed)


def plot_policies(agents: Sequence[Any], file: PathLike, **settings: Any) -> None:
    """Draw the price that each agent sets after every pair of its own and its rivals' prices.

    Args:
        agents: As for `probe_agents`.
        file: The page to write, which ends in .html or .pdf and does not exist yet.
        settings: As for `probe_agents`.

    Raises:
        InputError: If the file cannot be written, or the agents cannot be probed.
    """
    from undercut.report.study.views import render_policies

    path = Path(file)
    if (form := path.suffix.lower().removeprefix(".")) not in ("html", "pdf"):
        raise InputError(f"{path}: must end in .html or .pdf.")
    page = render_policies(probe_agents(agents, **{"run": (), **settings}).policies, form)
    try:
        with path.open("xb") as written:
            written.write(page)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another name.") from None
