"""The commands and their options."""

import contextlib
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ruhroh_assets.cli.terminal import print_json, print_lines, question, reporting_errors, say
from ruhroh_assets.core.limits import size_text
from ruhroh_assets.core.words import counted
from ruhroh_assets.ruhroh import COMMANDS, Command

app = typer.Typer(
    help="What an accepted outcome from an AI agent really costs, with the evidence.",
    epilog="Exit status: 0 done, 1 could not do it, 2 wrong usage, 3 a check failed.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks print local variables, which may hold private text.
    pretty_exceptions_enable=False,
)

StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
# Resolve it with `Sources.window`, which knows `latest`.
WindowName = Annotated[
    str | None,
    typer.Option("--window", metavar="ID|latest", help="A window's id, or the latest with runs."),
]
Port = Annotated[
    int | None, typer.Option(min=1, max=65535, help="The UI's port: by default 3000, if free.")
]
Names = list[str] | None


class TargetBy(StrEnum):
    folder = "folder"


class SignedAction(StrEnum):
    continue_ = "continue"
    modify = "modify"
    stop = "stop"


@app.command()
def demo(
    study: Annotated[Path | None, typer.Argument(help="Where to put it: demo-study.")] = None,
    agent_logs: Annotated[
        bool, typer.Option("--agent-logs", help="Of coding agents' logs and a git history.")
    ] = False,
    no_ui: Annotated[bool, typer.Option("--no-ui", help="Stop after the run.")] = False,
    port: Port = None,
) -> None:
    """Write a synthetic study, run it and serve the UI."""
    from ruhroh_assets.cli.run import run_study
    from ruhroh_assets.cli.ui import serve

    if agent_logs:
        from ruhroh_assets.demo.agent_logs import DEFAULT_FOLDER, STORY, ensure_demo
    else:
        from ruhroh_assets.demo import DEFAULT_FOLDER, STORY, ensure_demo

    with reporting_errors():
        folder = ensure_demo(study or Path(DEFAULT_FOLDER))
        status = run_study(folder)
        say(f"\n{STORY}")
        if not no_ui:
            status = serve(folder, port)
    raise typer.Exit(status)


@app.command()
def init(
    study: StudyFolder,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Results, human work or bills.")
    ],
    target_by: Annotated[
        TargetBy | None, typer.Option(help="Name each target after its first folder under PATH.")
    ] = None,
) -> None:
    """Recognise your files and write STUDY/study.yaml."""
    from ruhroh_assets.cli.init import init_study

    with reporting_errors():
        init_study(study, paths, by_folder=target_by is not None)


@app.command()
def run(
    study: StudyFolder,
    window: WindowName = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="CHECK,...", help="Also exit 3 if one of these warnings fails."),
    ] = None,
    summary: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write a short Markdown summary."),
    ] = None,
    reprice: Annotated[
        bool, typer.Option("--reprice", help="Replace the kept rates with the price list's.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Print every window, asset and failed check.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compute every window, from the source files to the decision packet."""
    from ruhroh_assets.store.last_run import standing_answer

    names = [name.strip().lower() for option in fail_on or () for name in option.split(",")]
    with reporting_errors(as_json):
        last = None if reprice else standing_answer(study, window)
        if last and last["asked"] == question(names) and not (summary or verbose):
            if as_json:
                print_json(last["document"])
            else:
                print_lines(last["lines"])
            raise typer.Exit(last["status"])
        from ruhroh_assets.cli.run import check_names, run_study

        status = run_study(
            study,
            window,
            as_json,
            reprice=reprice,
            fail_on=check_names(names),
            summary=summary,
            verbose=verbose,
            unchanged=last is not None,
        )
    raise typer.Exit(status)


@app.command()
def collect(
    study: StudyFolder,
    forget_missing: Annotated[
        bool, typer.Option("--forget-missing", help="Go on without logs that went uncollected.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Keep what agent logs show, without their text, in STUDY/collected."""
    from ruhroh_assets.cli.collect import collect_study

    with reporting_errors(as_json):
        collect_study(study, forget_missing, as_json)


def _subjects(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="One of these")


@app.command()
def review(
    study: StudyFolder,
    window: WindowName = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is published.")] = "",
    role: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your role: by default, reviewer.")
    ] = None,
    exclude_error: Annotated[Names, _subjects("TYPE", "Exclude the runs with this error.")] = None,
    exclude_run: Annotated[Names, _subjects("ID", "Exclude one run.")] = None,
    withdraw: Annotated[Names, _subjects("TARGET", "Take a target out of the window.")] = None,
    split: Annotated[Names, _subjects("TARGET", "Make a target of each system in it.")] = None,
    accept: Annotated[Names, _subjects("CHECK", "Let a warning pass --fail-on.")] = None,
    revoke: Annotated[Names, _subjects("N", "Undo the review with this id.")] = None,
    listing: Annotated[
        bool, typer.Option("--list", help="List the reviews.", rich_help_panel="One of these")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Act on a failed check. The review is added to STUDY/reviews.yaml, and the window is run."""
    from ruhroh_assets.cli.review import review_study

    with reporting_errors(as_json):
        review_study(
            study,
            window,
            {
                "exclude-error": exclude_error,
                "exclude-run": exclude_run,
                "withdraw": withdraw,
                "split": split,
                "accept": accept,
                "revoke": revoke,
            },
            reason=reason,
            role=role,
            listing=listing,
            as_json=as_json,
        )


@app.command()
def sign(
    study: StudyFolder,
    window: Annotated[
        str, typer.Option(metavar="ID|latest", help="The window that you decide on.")
    ],
    action: Annotated[SignedAction, typer.Option(case_sensitive=False, help="What you decide.")],
    rationale: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is published.")],
    key: Annotated[Path, typer.Option(metavar="SSH_KEY", help="Your own SSH key.")],
) -> None:
    """Sign a window's decision, and freeze it with its evidence in STUDY/decisions."""
    from ruhroh_assets.cli.sign import checked_rationale, sign_window

    with reporting_errors():
        sign_window(study, window, action.value, checked_rationale(rationale), key.expanduser())


@app.command()
def verify(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A public bundle's folder.")],
    signers: Annotated[
        Path | None, typer.Option(metavar="ALLOWED_SIGNERS", help="The keys that you trust.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a bundle's hashes, contracts, figures and signature. Exits 1 if it fails."""
    from ruhroh_assets.cli.verify import verify_folder

    with reporting_errors(as_json):
        raise typer.Exit(verify_folder(bundle, signers, as_json))


@app.command()
def plan(study: StudyFolder, window: WindowName = None, as_json: AsJson = False) -> None:
    """Say how many more runs would settle each open comparison or floor, and their cost."""
    from ruhroh_assets.cli.plan import show_plan

    with reporting_errors(as_json):
        raise typer.Exit(show_plan(study, window, as_json))


@app.command()
def prune(
    study: StudyFolder,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove the stored files that nothing refers to. What is signed always stays."""
    from ruhroh_assets.sources.study_sources import Sources
    from ruhroh_assets.store.prune import prune as prune_store
    from ruhroh_assets.study.settings import Study

    with reporting_errors():
        found = prune_store(Sources(Study.open(study)), dry_run=dry_run)
    kinds = {
        "unused artifact": found.artifacts,
        "unfinished write": found.leftovers,
        "outdated cache": found.caches,
    }
    if not any(kinds.values()):
        say("There is nothing to remove.")
    for noun, sizes in kinds.items():
        if sizes:
            verb = "Would remove" if dry_run else "Removed"
            say(f"{verb} {counted(len(sizes), noun)} ({size_text(sum(sizes.values()))}).")


@app.command()
def ui(study: StudyFolder, port: Port = None) -> None:
    """Serve the Dagster UI and the reports on 127.0.0.1, and run what new evidence touches."""
    from ruhroh_assets.cli.ui import serve

    with reporting_errors():
        raise typer.Exit(serve(study, port))


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextlib.contextmanager
def _without_pandas() -> Iterator[None]:
    """Hide pandas while pyarrow looks for it. Pricing needs none, and it is slow to load."""
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@app.command()
def price(
    file: Annotated[Path, typer.Argument(metavar="PATH", help="Calls, runs or agent logs.")],
    prices: Annotated[Path | None, typer.Option(metavar="TABLE.json", help="Your rates.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A source's setting, as in study.yaml."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate what the usage in a file or folder costs."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's others would only spin
    with _without_pandas():
        from ruhroh_assets.cli.price import price_file

    with reporting_errors(as_json):
        price_file(file, prices, settings or [], as_json)


@app.command()
def economics(
    command: Annotated[
        Command, typer.Argument(metavar="COMMAND", help=", ".join(COMMANDS), show_choices=False)
    ],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The command's input, as JSON.")],
    as_json: AsJson = False,
) -> None:
    """Run one of Ruhroh's economics commands on a file."""
    from ruhroh_assets.cli.economics import run_command

    with reporting_errors():
        raise typer.Exit(run_command(command, file, as_json))


@app.command()
def schema(
    name: Annotated[str | None, typer.Argument(help="Such as economics-envelope-v1.")] = None,
) -> None:
    """List the contracts that `economics validate` knows, or print one's JSON Schema."""
    from ruhroh_assets.cli.economics import show_schema

    with reporting_errors():
        show_schema(name)


connector = typer.Typer(help="Test a connector's records and budgets.", no_args_is_help=True)
app.add_typer(connector, name="connector")


@connector.command("check")
def connector_check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The connector, described in YAML.")],
    live: Annotated[
        bool, typer.Option("--live", help="Also do the two-turn run, which may spend money.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run FILE's command through the four steps. Exits 3 until all four have evidence."""
    from ruhroh_assets.cli.connector import check_connector

    with reporting_errors(as_json):
        raise typer.Exit(check_connector(file, live, as_json))


economy = typer.Typer(help="Read the ledger of a governed agent.", no_args_is_help=True)
app.add_typer(economy, name="economy")


@economy.command("report")
def economy_report(
    ledger: Annotated[Path, typer.Argument(metavar="LEDGER.jsonl", help="Or its folder.")],
    as_json: AsJson = False,
) -> None:
    """Show spend, cache hits, escalation and alerts. Exits 0 despite alerts."""
    from ruhroh_assets.cli.economy import report

    with reporting_errors(as_json):
        report(ledger, as_json)


rebound = typer.Typer(help="Did the cheaper route lower the total?", no_args_is_help=True)
app.add_typer(rebound, name="rebound")


@rebound.command("check")
def rebound_check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The document, as YAML or JSON.")],
    receipt: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write the execution receipt."),
    ] = None,
    signature: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A reviewer's SSH signature of the receipt.")
    ] = None,
    signers: Annotated[
        Path | None, typer.Option(metavar="ALLOWED_SIGNERS", help="The keys of the reviewers.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Recompute a rebound_accounting document. Exits 1 if it is invalid."""
    from ruhroh_assets.cli.rebound import check_file

    if bool(signature) != bool(signers):
        raise typer.BadParameter("--signature and --signers go together.")
    if receipt and receipt.resolve() in [x.resolve() for x in (file, signature, signers) if x]:
        raise typer.BadParameter("would overwrite an input.", param_hint="--receipt")
    with reporting_errors(as_json):
        review = (signature, signers) if signature and signers else None
        raise typer.Exit(check_file(file, as_json, receipt, review))
