"""The `undercut lab` commands."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from undercut.cli import options as shared
from undercut.cli.console import print_notice, print_warning, progress_bars
from undercut.cli.options import argument, option, switch

lab = typer.Typer(no_args_is_help=True, help="Run randomised experiments on learning pricing agents.")

Study = Annotated[str, argument("STUDY|FILE.toml", "A built-in study, or your own file.")]
Blocks = Annotated[
    int | None,
    option("N", "How many runs to make of each combination of settings. Default: as the study says."),
]
Seed = Annotated[int | None, option("N", "The random seed. Default: as the study says.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, or a factor's levels. May be repeated."
    ),
]
Json = Annotated[bool, switch("--json", "Print JSON.")]


@lab.command("list")
def list_studies(as_json: Json = False) -> None:
    """List the built-in studies."""
    from undercut.lab.study_file import built_in_studies, read_study
    from undercut.report.study.listings import print_studies

    titles = {name: read_study(path).get("title", "") for name, path in built_in_studies().items()}
    if as_json:
        print(json.dumps([{"name": name, "title": title} for name, title in titles.items()], indent=2))
    else:
        print_studies(titles)


@lab.command()
def show(
    study: Study,
    settings: Annotated[
        bool, switch("--settings", "List every setting instead, with the defaults filled in.")
    ] = False,
    run_code: Annotated[
        bool, switch("--run-code", "Run the Python files that the study names, to check and hash it in full.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check a study and print its file, which you can save and edit."""
    from undercut.lab.design import load_design, read_design
    from undercut.lab.study_file import find_study
    from undercut.report.study.listings import code_not_run, design_record, print_design, print_settings

    design = load_design(study) if run_code else read_design(study)
    checked = run_code or not design.classes
    if not checked:
        print_notice(code_not_run(design))
    if as_json:
        print(json.dumps(design_record(design, checked), indent=2))
    elif settings:
        print_settings(design)
    else:
        print_design(design, checked, find_study(study).read_text(encoding="utf-8-sig"))


@lab.command()
def register(
    study: Study,
    blocks: Blocks = None,
    seed: Seed = None,
    overrides: Overrides = None,
    log: shared.Log = None,
    sign: shared.Sign = None,
    timestamp: shared.Timestamp = None,
) -> None:
    """Record a study's design in the evidence log, before you run it."""
    from undercut.api.study import DesignOptions
    from undercut.evidence.log import log_path
    from undercut.lab import registration
    from undercut.report.study.listings import print_registration

    design = DesignOptions.parse({"blocks": blocks, "seed": seed, "set": overrides or ()}).load(study)
    entry = registration.register(design, log, sign, timestamp)
    print_registration(design, entry, log_path(log))
    if registration.registration_status(design, log)[0].status != "registered":
        print_warning(registration.LATE)


@lab.command()
def validity(
    mu: Annotated[
        list[float] | None,
        option("X", "How different the products are. May be repeated. Default: the nine published values."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show how far a rival that never punishes would follow a price cut."""
    from undercut.markets import validity as curve
    from undercut.report.study.listings import print_validity

    rows = [curve.validity(value) for value in mu or curve.PUBLISHED_MUS]
    if as_json:
        print(json.dumps([asdict(row) for row in rows], indent=2))
    else:
        print_validity(rows)


@lab.command()
def run(
    study: Study,
    out: Annotated[Path, option("DIR", "The folder for the result.")],
    blocks: Blocks = None,
    seed: Seed = None,
    overrides: Overrides = None,
    report: shared.HtmlReport = "html",
    export: Annotated[
        bool,
        switch("--export", "Also write the first block's prices to panel.csv, so that you can audit them."),
    ] = False,
    log: shared.Log = None,
    sign: shared.Sign = None,
    timestamp: shared.Timestamp = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Run a study. If it is interrupted, the same command resumes it."""
    from undercut.api.study import StudyOptions, carry_out
    from undercut.report.study.views import print_study

    design = {"blocks": blocks, "seed": seed, "set": overrides or ()}
    evidence = {"log": log, "sign": sign, "timestamp": timestamp}
    delivery = {"out": out, "report": report, "export": export, "workers": workers, "scheduler": scheduler}
    options = StudyOptions.parse(design | evidence | delivery)
    with progress_bars() as progress:
        result, document_hash = carry_out(study, options, progress, print_notice)
    print_study(result, document_hash, out)


@lab.command()
def faithfulness(
    transcripts: Annotated[Path, argument("DIR|FILE", "A study's folder, or its transcripts.jsonl.")],
    model: Annotated[
        str | None, option("NAME", "The model that reads causal links out of the reasoning.")
    ] = None,
    url: Annotated[
        str | None,
        option("ADDRESS", "The model's OpenAI-compatible server. Default: run the model on this computer."),
    ] = None,
    max_calls: Annotated[int | None, option("N", "Stop after this many calls to the model.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="model.KEY=VALUE", help="Change another setting of the model. May be repeated."
        ),
    ] = None,
    as_json: Annotated[bool, switch("--json", "Print the graphs and scores as JSON.")] = False,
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
