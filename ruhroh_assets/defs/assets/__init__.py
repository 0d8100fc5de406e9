"""The assets, one module for each part of the graph. Each is listed after those that it reads."""

from collections.abc import Mapping

from ruhroh_assets.defs.assets import analysis, costs, decision, economy, technical
from ruhroh_assets.defs.window_asset import WindowAsset

ASSETS: Mapping[str, WindowAsset] = {
    asset.name: asset
    for module in (technical, costs, analysis, economy, decision)
    for asset in vars(module).values()
    if isinstance(asset, WindowAsset)
}
CHECKS = sorted({name for asset in ASSETS.values() for name in asset.checks})
LINEAGE = {name: asset.inputs for name, asset in ASSETS.items()}
