"""undercut lab faithfulness"""

from pathlib import Path
from typing import Annotated

import typer

from undercut.cli.console import progress_bars


def faithfulness(
    transcripts: Annotated[
        Path, typer.Argument(metavar="DIR|FILE", help="A study's folder, or its transcripts.jsonl.")
    ],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model that reads causal links out of the reasoning."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Its OpenAI-compatible server. Default: run it here."),
    ] = None,
    max_calls: Annotated[int | None, typer.Option(metavar="N", help="Stop after this many calls.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="model.KEY=VALUE", help="Another setting of the model. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the graphs and scores as JSON.")] = False,
) -> None:
    """Score how well prompted agents' stated reasoning agrees with what they did."""
    from undercut.api.faithfulness import score_faithfulness
    from undercut.lab.dotted_keys import nest, parse_assignment
    from undercut.report.faithfulness import print_faithfulness

    given = {"name": model, "url": url, "max_calls": max_calls}
    given |= nest(
        {key.removeprefix("model."): value for key, value in map(parse_assignment, overrides or ())}
    )
    with progress_bars() as progress:
        result = score_faithfulness(transcripts, {k: v for k, v in given.items() if v is not None}, progress)
    if as_json:
        print(result.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_faithfulness(result)
