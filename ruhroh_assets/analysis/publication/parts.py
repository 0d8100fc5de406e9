"""Shapes that several of the publication contracts have."""

from typing import Annotated

from pydantic import Field

from ruhroh_assets.core.contract import OpenContract, Opt, Text

# Some contracts must have a `$schema`. Which URL it holds is at most a warning.
StatedSchemaUrl = Annotated[str, Field(alias="$schema")]


class ResultsSource(OpenContract):
    """Ruhroh writes the host's own paths here, so they need not be relative."""

    results_path: Text
    suite_id: Opt[Text] = None
    run_plan_path: Opt[Text] = None
    rerun_ledger_path: Opt[Text] = None
    evaluator_calibration_report_path: Opt[Text] = None
