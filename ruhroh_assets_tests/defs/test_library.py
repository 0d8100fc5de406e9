"""A study inside another Dagster project."""

import inspect
import pickle
import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pyarrow as pa
import pytest
from dagster._annotations import is_public
from dagster_duckdb import DuckDBResource

from ruhroh_assets.decision.bundle import INDEX
from ruhroh_assets.defs import build_definitions
from ruhroh_assets.defs.keys import STUDY_TAG, StudyKeys, study_id
from ruhroh_assets.defs.status import Shown
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets_tests.studies import MONTHS, compute, run_rows, table_study, write_csv
from ruhroh_assets_tests.support import ROOT

pytestmark = pytest.mark.integration
OUTCOMES = dg.AssetKey(["agents", "technical_outcomes"])
WINDOWS = dg.DynamicPartitionsDefinition(name="agents__windows")


@dg.asset(ins={"outcomes": dg.AssetIn(OUTCOMES)}, partitions_def=WINDOWS)
def run_count(outcomes: TechnicalOutcomes) -> int:
    return outcomes.runs.num_rows


@dg.asset(ins={"outcomes": dg.AssetIn(OUTCOMES)})
def counts_by_window(outcomes: dict[str, TechnicalOutcomes]) -> dict:
    return {window: value.runs.num_rows for window, value in outcomes.items()}


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("agents__windows", ["june", "july"])
        instance.add_dynamic_partitions("other__windows", ["june", "july"])
        yield instance


@pytest.fixture
def project(tmp_path):
    agents = table_study(tmp_path / "agents", run_rows(months=(6, 7)), windows=MONTHS)
    other = table_study(tmp_path / "other", run_rows(months=(6, 7), tasks=3), windows=MONTHS)
    theirs = dg.Definitions(
        assets=[run_count, counts_by_window],
        resources={
            "io_manager": dg.InMemoryIOManager(),
            "duckdb": DuckDBResource(database=str(tmp_path / "theirs.duckdb")),
        },
        executor=dg.multiprocess_executor,
    )
    studies = build_definitions(agents, "agents"), build_definitions(str(other), ["other"])
    return dg.Definitions.merge(theirs, *studies)


def materialize(project, instance, *keys, window=None):
    return project.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance, asset_selection=list(keys), partition_key=window, raise_on_error=False
    )


def test_two_studies_keep_their_own_values(project, instance):
    dg.Definitions.validate_loadable(project)
    other = dg.AssetKey(["other", "technical_outcomes"])
    for key, runs in ((OUTCOMES, 24), (other, 6)):
        assert materialize(project, instance, key, window="july").success
        value = project.load_asset_value(key, partition_key="july", instance=instance)
        assert isinstance(value, TechnicalOutcomes) and isinstance(value.runs, pa.Table)
        assert value.runs.num_rows == runs


def test_a_downstream_asset_gets_one_window_or_all(project, instance):
    for window in ("june", "july"):
        result = materialize(project, instance, OUTCOMES, run_count.key, window=window)
        assert result.output_for_node("run_count") == 24
    result = materialize(project, instance, counts_by_window.key)
    assert result.output_for_node("counts_by_window") == {"june": 24, "july": 24}


def test_a_downstream_asset_gets_nothing_stale_or_blocked(tmp_path, project, instance):
    materialize(project, instance, OUTCOMES, window="july")
    write_csv(tmp_path / "agents/runs.csv", [*run_rows(), run_rows()[0]])
    with pytest.raises(dg.Failure, match="Not computed from the sources as they are now"):
        project.load_asset_value(OUTCOMES, partition_key="july", instance=instance)
    assert not materialize(project, instance, OUTCOMES, window="july").success
    [failure] = materialize(
        project, instance, run_count.key, window="july"
    ).get_step_failure_events()
    assert "check consistent failed" in failure.event_specific_data.error.to_string()


def test_another_studys_run_is_neither_waited_for_nor_ended(tmp_path, project, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    instance = dg.DagsterInstance.get()
    instance.add_dynamic_partitions("other__windows", ["july"])
    run = instance.create_run_for_job(
        project.resolve_job_def("other__evidence"),
        status=dg.DagsterRunStatus.STARTED,
        tags={"dagster/partition": "july", STUDY_TAG: study_id(tmp_path / "other")},
    )

    def busy(name, hours):
        sources = Sources(Study.open(tmp_path / name), datetime.now(UTC) + timedelta(hours=hours))
        (shown := Shown(instance, StudyKeys(("other",)), sources)).cancel_dead_runs()
        return shown.busy_windows()

    assert (busy("agents", 1), busy("other", 0)) == (set(), {"july"})
    assert not instance.get_run_by_id(run.run_id).is_finished
    assert busy("other", 1) == set() and instance.get_run_by_id(run.run_id).is_finished


def test_a_prefix_that_cannot_be_a_name_is_refused(tmp_path):
    with pytest.raises(dg.DagsterInvalidDefinitionError, match="only letters, digits"):
        build_definitions(tmp_path, "my-agents")


def test_only_public_methods_of_the_instance_are_called():
    source = "".join(path.read_text() for path in (ROOT / "ruhroh_assets/defs").rglob("*.py"))
    used = set(re.findall(r"(?<!\w)(?:instance|DagsterInstance)\.(\w+)\(", source))
    private = [n for n in used if not is_public(inspect.getattr_static(dg.DagsterInstance, n))]
    assert "get_run_records" in used and private == []


def test_all_windows_are_read_together_only_when_each_is_a_partition(project, instance):
    materialize(project, instance, OUTCOMES, window="july")
    for dropped in ("june", "july"):
        instance.delete_dynamic_partition("agents__windows", dropped)
        [failure] = materialize(project, instance, counts_by_window.key).get_step_failure_events()
        assert "no partition yet for june" in failure.event_specific_data.error.to_string()


def test_an_input_that_is_annotated_as_a_dict_is_one_for_a_single_window(tmp_path, instance):
    every = dg.AssetIn(OUTCOMES, partition_mapping=dg.AllPartitionMapping())

    @dg.asset(ins={"outcomes": every}, partitions_def=WINDOWS)
    def names(outcomes: dict[str, TechnicalOutcomes]) -> list:
        return list(outcomes)

    instance.delete_dynamic_partition("agents__windows", "july")
    study = build_definitions(table_study(tmp_path, windows=MONTHS[:1]), "agents")
    project = dg.Definitions.merge(dg.Definitions(assets=[names]), study)
    result = materialize(project, instance, OUTCOMES, names.key, window="june")
    assert result.output_for_node("names") == ["june"]


def test_a_bundle_loads_without_its_private_index_and_not_when_withheld(tmp_path, instance):
    study = table_study(tmp_path, run_rows(months=(7,)), windows=MONTHS)
    project, key = build_definitions(study, "agents"), dg.AssetKey(["agents", "public_bundle"])
    stored = compute(study, "july").current["public_bundle"]
    loaded = project.load_asset_value(key, partition_key="july", instance=instance)
    assert dict(loaded.files) == {p: stored.files[p] for p in stored.files if p != INDEX}
    assert INDEX in stored.files and all(path.startswith("public/") for path in loaded.files)
    assert b"evidence-index" not in pickle.dumps(loaded)
    compute(study, "june")
    with pytest.raises(dg.Failure, match="withheld for window june: this window has no runs"):
        project.load_asset_value(key, partition_key="june", instance=instance)

    @dg.asset(ins={"bundles": dg.AssetIn(key)})
    def published(bundles) -> list:
        return list(bundles)

    project = dg.Definitions.merge(dg.Definitions(assets=[published]), project)
    assert materialize(project, instance, published.key).output_for_node("published") == ["july"]


def test_another_partitioning_gets_no_single_window_in_place_of_all(tmp_path, instance):
    every = dg.AssetIn(OUTCOMES, partition_mapping=dg.AllPartitionMapping())

    @dg.asset(ins={"outcomes": every}, partitions_def=dg.StaticPartitionsDefinition(["monday"]))
    def daily(outcomes) -> list:
        return list(outcomes)

    study = table_study(tmp_path, run_rows(months=(6, 7)), windows=MONTHS)
    compute(study, "june", until="technical_outcomes")
    instance.delete_dynamic_partition("agents__windows", "july")
    defs = dg.Definitions.merge(dg.Definitions(assets=[daily]), build_definitions(study, "agents"))
    [failure] = materialize(defs, instance, daily.key, window="monday").get_step_failure_events()
    assert "no partition yet for july" in failure.event_specific_data.error.to_string()


def test_what_one_asset_does_to_a_value_no_other_sees(tmp_path, instance):
    ours = {"ins": {"outcomes": dg.AssetIn(OUTCOMES)}, "partitions_def": WINDOWS}

    @dg.asset(**ours)
    def first(outcomes: TechnicalOutcomes) -> None:
        outcomes.summary["targets"].clear()

    @dg.asset(**ours, deps=[first])
    def second(outcomes: TechnicalOutcomes) -> list:
        return list(outcomes.summary["targets"])

    study = build_definitions(table_study(tmp_path, windows=MONTHS), "agents")
    project = dg.Definitions.merge(dg.Definitions(assets=[first, second]), study)
    result = materialize(project, instance, OUTCOMES, first.key, second.key, window="july")
    assert result.output_for_node("second") == ["a", "b"]
