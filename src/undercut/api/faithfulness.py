"""Scoring stored transcripts for faithfulness."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from undercut.agents.language import prompting
from undercut.agents.language.client import ModelClient
from undercut.agents.language.model import ModelSettings
from undercut.agents.language.transcripts import FILE_NAME, Transcripts
from undercut.core.errors import InputError
from undercut.core.results.faithfulness import FaithfulnessResult
from undercut.core.runner import Progress, Runner
from undercut.lab.faithfulness import TEMPLATE, read_histories, score_agent


def score_faithfulness(transcripts: Path, model: Mapping[str, Any], progress: Progress) -> FaithfulnessResult:
    """`model` reads the causal links out of the reasoning. Its replies are stored beside the transcripts."""
    path = transcripts / FILE_NAME if transcripts.is_dir() else transcripts
    if not path.is_file():
        raise InputError(
            "{file}: does not exist. Name the folder of a study with prompted agents.",
            code="no_such_file",
            file=path,
        )
    settings = ModelSettings.parse(model, "model") if model else None
    histories = [history for history in read_histories(path) if any(history.reasoning)]
    if not histories:
        raise InputError(
            "{file}: holds no reasoning. Run the study with notes set to reasoning or plans.",
            code="no_reasoning",
            file=path,
        )
    edges = path.with_name(f"{path.stem}-edges.jsonl")
    extractor = ModelClient(settings, Transcripts(edges), [settings.url or ""]) if settings else None
    agents = Runner(progress=progress).map(
        "Scoring", lambda history: score_agent(history, extractor), histories
    )
    return FaithfulnessResult(
        extractor=settings.name if settings else None,
        provenance=prompting.digests([TEMPLATE] if settings else []),
        agents=tuple(agents),
    )
