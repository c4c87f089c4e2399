"""Are pricing algorithms keeping prices high? An audit for real prices and a lab for learning agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undercut.agents.compiled import CompiledPricer
    from undercut.agents.kinds import built_in_agent
    from undercut.api.audit import audit_prices
    from undercut.api.match import match_products
    from undercut.api.read import read_prices
    from undercut.api.study import plot_policies, probe_agents, run_study
    from undercut.api.trial import check_agent, run_trial
    from undercut.api.verify import verify_chain
    from undercut.api.watch import watch_prices
    from undercut.core.errors import Cancelled, InputError, UndercutError, VerificationError
    from undercut.core.results.audit import AuditResult, MarketResult
    from undercut.core.results.firms import FirmPair
    from undercut.core.results.markets import PairResult
    from undercut.core.results.scoreboard import ScoreboardResult
    from undercut.core.results.study import StudyResult
    from undercut.core.results.trial import TrialResult
    from undercut.core.results.watch import WatchResult
    from undercut.lab.policies import load_policies
    from undercut.markets.rules import Clearing, MarketRules
    from undercut.panel.model import Panel

__all__ = [
    "AuditResult",
    "Cancelled",
    "Clearing",
    "CompiledPricer",
    "FirmPair",
    "InputError",
    "MarketResult",
    "MarketRules",
    "PairResult",
    "Panel",
    "ScoreboardResult",
    "StudyResult",
    "TrialResult",
    "UndercutError",
    "VerificationError",
    "WatchResult",
    "audit_prices",
    "built_in_agent",
    "check_agent",
    "load_policies",
    "match_products",
    "plot_policies",
    "probe_agents",
    "read_prices",
    "run_study",
    "run_trial",
    "verify_chain",
    "watch_prices",
]

# Imported on first use, so that `undercut --help` and verification load no numerical library.
_HOMES = {
    "AuditResult": "undercut.core.results.audit",
    "Cancelled": "undercut.core.errors",
    "Clearing": "undercut.markets.rules",
    "CompiledPricer": "undercut.agents.compiled",
    "FirmPair": "undercut.core.results.firms",
    "InputError": "undercut.core.errors",
    "MarketResult": "undercut.core.results.audit",
    "MarketRules": "undercut.markets.rules",
    "PairResult": "undercut.core.results.markets",
    "Panel": "undercut.panel.model",
    "ScoreboardResult": "undercut.core.results.scoreboard",
    "StudyResult": "undercut.core.results.study",
    "TrialResult": "undercut.core.results.trial",
    "UndercutError": "undercut.core.errors",
    "VerificationError": "undercut.core.errors",
    "WatchResult": "undercut.core.results.watch",
    "audit_prices": "undercut.api.audit",
    "built_in_agent": "undercut.agents.kinds",
    "check_agent": "undercut.api.trial",
    "load_policies": "undercut.lab.policies",
    "match_products": "undercut.api.match",
    "plot_policies": "undercut.api.study",
    "probe_agents": "undercut.api.study",
    "read_prices": "undercut.api.read",
    "run_study": "undercut.api.study",
    "run_trial": "undercut.api.trial",
    "verify_chain": "undercut.api.verify",
    "watch_prices": "undercut.api.watch",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'undercut' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
