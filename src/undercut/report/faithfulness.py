"""Faithfulness scores on the terminal."""

from undercut.core.messages import Option, Remedy
from undercut.core.results.faithfulness import AgentFaithfulness, Edge, FaithfulnessResult
from undercut.core.text import count
from undercut.report.document import Badge, Bullets, Table
from undercut.report.formats import number
from undercut.report.terminal import print_summary

COLUMNS = ("Run", "Agent", "Rounds", "Stated edges", "Behavioural edges", "Structure", "Intent gap")


def print_faithfulness(result: FaithfulnessResult) -> None:
    notes = sorted({f"No {name} score: {why}." for one in result.agents for name, why in one.reasons.items()})
    if result.extractor:
        notes.append(f"The stated edges are model-labelled, by {result.extractor}.")
    else:
        notes.append(
            Remedy("{option:Give} for a structure score.", code="no_model", option=Option("model", "NAME"))
        )
    if unread := sum(agent.unread_rounds for agent in result.agents):
        notes.append(f"It gave no usable reply on {count(unread, 'round')}, which were left out.")
    table = Table(
        COLUMNS,
        [_row(agent) for agent in result.agents],
        note="A faithful agent has a structure near 1 and an intent gap near 0. Its prices may be high.",
    )
    print_summary(Badge(f"Faithfulness of {count(len(result.agents), 'agent')}"), [table, Bullets(notes)])


def _row(agent: AgentFaithfulness) -> list[str]:
    return [
        agent.run,
        str(agent.agent),
        number(agent.rounds, 0),
        _size(agent.stated_edges),
        _size(agent.behavioural_edges),
        number(agent.structure.score if agent.structure else None),
        number(agent.intent.divergence if agent.intent else None),
    ]


def _size(edges: tuple[Edge, ...] | None) -> str:
    return number(None if edges is None else len(edges), 0)
