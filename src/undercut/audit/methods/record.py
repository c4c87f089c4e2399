"""What the rest of the product may know of a method. Nothing else compares methods' names."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from undercut.audit.case import Case, Judgement
    from undercut.core.runner import Runner

LEVEL_TESTS = (
    "Where the data allow, the level of prices is also compared with a reference period, with peer "
    "markets, and with the price that would earn each seller most. The tests are set so that together "
    "they give a finding in at most 5% of competitive markets."
)


@dataclass(frozen=True)
class Method:
    name: str
    description: tuple[str, ...]
    """Paragraphs for a report's reader."""
    calibrated: bool
    """It compares with chance and gives p-values, rather than a risk score."""
    judges_firms: bool = False
    """Its results have `firms` and `scope`."""
    reads: tuple[str, ...] = ()
    """The side files that it uses and other methods cannot."""
    known_misses: str | None = None
    """Stated on the first page of its reports."""

    @property
    def module(self) -> str:
        return folder_of(self.name)

    def judge(self, case: "Case", runner: "Runner") -> "Judgement":
        """Its code is imported only now, so that a report or a check of options loads no kernel."""
        judge: Callable[[Case, Runner], Judgement] = import_module(f"{self.module}.judgement").judge
        return judge(case, runner)


def folder_of(name: str) -> str:
    return f"{__package__}.{name.replace('-', '_').replace('.', '_')}"
