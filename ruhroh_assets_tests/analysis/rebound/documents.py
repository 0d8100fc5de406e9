"""Rebound documents for tests: a bare one, and one with all the evidence that promotion takes."""

from ruhroh_assets.analysis.rebound.checking import check
from ruhroh_assets.study.yaml_file import YamlFile
from ruhroh_assets_tests.support import FIXTURES

FOLDER = FIXTURES / "rebound"


def load(name):
    (file,) = FOLDER.glob(f"{name}*.yaml")
    return YamlFile.parse(file.name, file.read_bytes()).value["rebound_accounting"]


def bare(volumes=(100, 100), **per_unit):
    return {
        "version": "v0.1",
        "demand": {"baseline_volume": volumes[0], "observed_volume": volumes[1]},
        "resources": {
            name: {"baseline_per_unit": before, "observed_per_unit": after}
            for name, (before, after) in per_unit.items()
        },
    }


def edited(document, changes):
    """`changes` maps a path such as `hard_gates.0.passed` to its new value."""
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdecimal() else key for key in path.split("."))
        block = document
        for key in parents:
            block = block[key] if isinstance(key, int) else block.setdefault(key, {})
        block[last] = value
    return document


def evidenced(changes=(), fixture="valid/1"):
    """Without its claims, so that a change leaves it valid."""
    unclaimed = {"disposition_by_resource": None, "overall_disposition": None, "claims": None}
    return edited(load(fixture), unclaimed | dict(changes))


def stratum(name, volumes, dollars, accepted=(None, None)):
    return {
        "name": name,
        "baseline_volume": volumes[0],
        "observed_volume": volumes[1],
        "accepted_baseline": accepted[0],
        "accepted_observed": accepted[1],
        "resources": {"dollars": {"baseline_total": dollars[0], "observed_total": dollars[1]}},
    }


def stratified(document, *strata):
    """With a whole that is the sum of `strata`, each being the arguments of `stratum`."""
    names = {
        1: ("demand.baseline_volume", "demand.observed_volume"),
        2: ("resources.dollars.baseline_total", "resources.dollars.observed_total"),
        3: ("quality_and_value.accepted_baseline", "quality_and_value.accepted_observed"),
    }
    sums = {
        path: sum(part[column][side] for part in strata)
        for column in range(1, len(strata[0]))
        for side, path in enumerate(names[column])
    }
    parts = [stratum(*part) for part in strata]
    return edited(document, sums | {"stratification": {"task_class": parts}})


def assessed(document):
    checked = check(document)
    assert checked.problems == ()
    return checked.assessment


def errors(document):
    return list(map(str, check(document).problems))
