"""One record for each method version, and one folder with its `judge(case, runner)`."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from undercut.core.results.audit import MethodName

if TYPE_CHECKING:
    from undercut.audit.case import Case, Judgement
    from undercut.core.runner import Runner


@dataclass(frozen=True)
class Method:
    name: MethodName
    module: str
    description: tuple[str, ...]
    """Paragraphs for a report's reader."""
    calibrated: bool
    """It compares with chance and gives p-values, rather than a risk score."""
    judges_firms: bool = False
    """Its results have `firms` and `scope`."""
    reads: tuple[str, ...] = ()
    """The side files that it uses and other methods cannot."""
    known_misses: str | None = None
    """Printed when the method is chosen."""

    def judge(self, case: "Case", runner: "Runner") -> "Judgement":
        judgement: Judgement = import_module(self.module).judge(case, runner)
        return judgement


_LEVELS = (
    "Where the data allow, the level of prices is also compared with a reference period, with peer "
    "markets, and with the price that would earn each seller most. The tests are set so that together "
    "they give a finding in at most 5% of competitive markets."
)

_RECORDS = (
    Method(
        "undercut-2",
        "undercut.audit.methods.undercut_2",
        (
            "For each two firms that meet, the audit counts how often one raised its price just after the "
            "other did, over all their products and places. It does the same at the same times of other "
            "weeks. That second count is called chance: it takes in shared opening hours, weekly habits and "
            "coincidence. A move made in many outlets at once counts about once.",
            "Following beyond chance is a finding if it comes within five minutes, if it copies most rises, "
            "or if it favours rises over cuts. That may hold for the whole history, for a period or for some "
            "of the items. It must also survive the innocent explanations: a timetable, busy times, costs, "
            "and the same moves by other firms. Partial following is called responsive, and is normal in "
            "competition.",
            _LEVELS,
        ),
        calibrated=True,
        judges_firms=True,
        reads=("deflator", "taxes", "vendors"),
    ),
    Method(
        "undercut-1",
        "undercut.audit.methods.undercut_1",
        (
            "For each pair of rivals, the audit counts how often one followed the other's price rises, and "
            "does the same with the follower's prices moved to other weeks. That second count is called "
            "chance: it takes in shared opening hours, weekly habits and coincidence. Following beyond "
            "chance is a finding if it is very quick, if it matches most rises, or if it favours rises over "
            "cuts, and if busy times and costs do not explain it. Other following is called responsive, and "
            "is normal in competition.",
            _LEVELS,
        ),
        calibrated=True,
        known_misses=(
            "undercut-1 judges two outlets in one market over their whole history. It can certify a chain "
            "that copies its rival in several towns, or a seller who began copying late, and it leaves most "
            "catalogues inconclusive. Use it to repeat an earlier audit, and undercut-2 for a new one."
        ),
    ),
    Method(
        "aac-0.3.0",
        "undercut.audit.methods.aac_0_3_0",
        (
            "For each pair of rivals, six indices of parallel and responsive pricing are weighted into a "
            "risk score. A certificate needs every score below 0.30 and no high or critical flag.",
            "This method is computed as it was published. Its score is not calibrated: sellers who price "
            "independently, but at the same times or on the same costs, can exceed it. The default method "
            "allows for that.",
        ),
        calibrated=False,
    ),
)

METHODS: dict[MethodName, Method] = {method.name: method for method in _RECORDS}
DEFAULT_METHOD: MethodName = "undercut-2"
