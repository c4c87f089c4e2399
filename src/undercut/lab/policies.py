"""What agents have learned, as a file that holds no code: policies.npz."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from undercut.agents.kinds import KINDS
from undercut.agents.protocol import MarketView, Pricer, freeze
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy
from undercut.core.results.study import FactorLevel
from undercut.core.settings import Settings

FILE_NAME = "policies.npz"
FORMAT = 1
MAX_BYTES = 2**33


class PolicySource(Settings):
    """A seat's saved policy. Block b takes the table of block b + `shift`, wrapping round at the end."""

    file: str
    cell: int = Field(0, ge=0)
    shift: int = Field(0, ge=0)
    agent: int | None = Field(None, ge=0)
    """By default, the one with this agent's number."""
    frozen: bool = True
    sha256: str = ""
    path: Path = Field(Path(), exclude=True)


@dataclass(frozen=True, eq=False)
class SavedPolicy:
    """One agent's saved table. Call it like a class, with `market` and `rng`, to get the frozen agent."""

    cell: int
    factors: dict[str, FactorLevel]
    block: int
    agent: int
    kind: str
    keywords: dict[str, Any] = field(repr=False)
    """The settings of its kind."""
    clock: dict[str, Any] = field(repr=False)
    """Its `interval` and `offset`."""
    market: dict[str, Any] = field(repr=False)
    """The settings of the market that trained it, and whether its `rival` was visible."""
    table: Floats = field(repr=False)
    """A Q-learner's has a row for each state: each price's value, two notes, and the best price's bin."""
    agent_class: type | None = field(default=None, repr=False)
    """The user's class, if one was given to `load_policies`."""

    def __call__(self, market: MarketView, rng: np.random.Generator) -> Pricer:
        create = KINDS[self.kind].agent if self.kind in KINDS else self.agent_class
        if create is None:
            raise InputError(
                "a policy holds no code. Import your class, and give load_policies classes=[{name}].",
                code="class_needed",
                name=_class_name(self.kind),
            )
        market.rivals_hidden = self.market["rival"] == "hidden"
        agent: Pricer = create(market, rng, **self.keywords)
        put_table(agent, self.table)
        freeze(agent)
        return agent


def _class_name(kind: str) -> str:
    return kind.rpartition(":")[2]


def pack_policies(policies: Iterable[SavedPolicy]) -> bytes:
    entries = [{key: value for key, value in vars(one).items() if key != "agent_class"} for one in policies]
    tables = {f"table_{number}": entry.pop("table") for number, entry in enumerate(entries)}
    buffer = io.BytesIO()
    index = np.frombuffer(json.dumps({"format": FORMAT, "policies": entries}).encode(), np.uint8)
    np.savez_compressed(buffer, index=index, **tables)
    return buffer.getvalue()


def load_policies(path: str | Path, classes: Sequence[type] = ()) -> list[SavedPolicy]:
    """Read the policies that a study saved under `export.policies`.

    Args:
        path: The study's folder, or its policies.npz.
        classes: Your own agents' classes, matched by name. Their policies need them in order to play.

    Raises:
        InputError: If there is no such file, or it holds something else.
    """
    if not isinstance(classes, Sequence) or not all(isinstance(one, type) for one in classes):
        raise InputError(
            "'classes' must be a list of the classes themselves, such as [MyPricer].", code="not_a_class"
        )
    by_name = {one.__name__: one for one in classes}
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise no_policy_file(file)
    try:
        with zipfile.ZipFile(file) as packed:
            if sum(member.file_size for member in packed.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds over {MAX_BYTES // 2**30} GiB")
        with np.load(file, allow_pickle=False) as stored:
            index = json.loads(stored["index"].tobytes())
            if index["format"] != FORMAT:
                raise ValueError("it is from a later release")
            return [
                SavedPolicy(
                    **entry,
                    table=stored[f"table_{number}"].astype(np.float64),
                    agent_class=by_name.get(_class_name(str(entry["kind"]))),
                )
                for number, entry in enumerate(index["policies"])
            ]
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            "{file}: cannot be read as policies ({error}). Give a study's {expected}.",
            code="unreadable_policies",
            file=str(file),
            error=str(error),
            expected=FILE_NAME,
        ) from None


@lru_cache(maxsize=4)
def _by_cell_and_agent(path: Path, sha256: str) -> Mapping[tuple[int, int], list[SavedPolicy]]:
    found: dict[tuple[int, int], list[SavedPolicy]] = {}
    for policy in load_policies(path):
        found.setdefault((policy.cell, policy.agent), []).append(policy)
    return found


def saved_table(source: PolicySource, kind: str, block: int, agent: int) -> Floats:
    agent = agent if source.agent is None else source.agent
    blocks = _by_cell_and_agent(source.path, source.sha256).get((source.cell, agent))
    if not blocks:
        raise InputError(
            "{file} has no policy of agent {agent} in cell {cell}. Both count from 0.",
            code="no_such_policy",
            file=source.file,
            agent=agent,
            cell=source.cell,
        )
    policy = blocks[(block + source.shift) % len(blocks)]
    if policy.kind != kind:
        raise InputError(
            "{file} holds a policy of the kind {kind}. Give the seat that 'kind'.",
            code="policy_mismatch",
            file=source.file,
            kind=policy.kind,
        )
    return policy.table


def put_table(agent: Any, table: Floats) -> None:
    own = getattr(agent, "table", None)
    if not isinstance(own, np.ndarray) or own.shape != table.shape:
        raise InputError(
            "the saved table has the shape {saved}, and this agent's {own}. "
            "Give it the settings, grid and firms that it was trained with.",
            code="policy_mismatch",
            saved=table.shape,
            own=getattr(own, "shape", None),
        )
    own[...] = table
    if take_up := getattr(agent, "take_up_table", None):
        take_up()


def no_policy_file(path: Path) -> InputError:
    remedy = Remedy(
        "A study saves one with {option}.", code="save_policies", option=Option("set", "export.policies=N")
    )
    return InputError(
        "{file}: there is no such file. {remedy}", code="no_such_file", file=str(path), remedy=remedy
    )
