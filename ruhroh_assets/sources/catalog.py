"""Every source asset, by name."""

from collections.abc import Mapping

from ruhroh_assets.sources.agent_work import agent_work
from ruhroh_assets.sources.baseline import PLANE_SOURCES, baseline_window, reference_windows
from ruhroh_assets.sources.cloud_ledger import ledger_files
from ruhroh_assets.sources.decision import decision_terms, public_names, value_records
from ruhroh_assets.sources.diagnostics import scale_files, trajectories
from ruhroh_assets.sources.signatures import signatures
from ruhroh_assets.sources.source_asset import SourceAsset, Versioned
from ruhroh_assets.sources.subscriptions import subscription_files
from ruhroh_assets.sources.terms import clock, cost_rates, rebound_settings, strata_table

_ALL: tuple[SourceAsset[Versioned], ...] = (
    *PLANE_SOURCES,
    agent_work,
    baseline_window,
    reference_windows,
    trajectories,
    scale_files,
    clock,
    cost_rates,
    subscription_files,
    strata_table,
    rebound_settings,
    ledger_files,
    decision_terms,
    value_records,
    public_names,
    signatures,
)
SOURCE_ASSETS: Mapping[str, SourceAsset[Versioned]] = {source.name: source for source in _ALL}
