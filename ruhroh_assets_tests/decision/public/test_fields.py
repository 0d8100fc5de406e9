"""Every field of a public artifact has a rule, and one without a rule stays out."""

import typing

import pyarrow as pa
import pytest
from pydantic import BaseModel, create_model

from ruhroh_assets.analysis.claim.claim_v2 import ClaimDocument
from ruhroh_assets.analysis.comparisons.comparisons_v1 import Pair
from ruhroh_assets.analysis.findings.detectors import FindingsDocument
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.analysis.scale.experiments import AnalysisDocument
from ruhroh_assets.core.artifact import HashedFiles
from ruhroh_assets.decision.context import PublicSettings
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.public.comparison import PAIR_FIELDS
from ruhroh_assets.decision.public.fields import FIELDS
from ruhroh_assets.decision.public.redaction import (
    Keyed,
    Leaf,
    Names,
    Out,
    Prepared,
    Pseudonyms,
    Redaction,
    Reference,
    Sorted,
    plain,
)
from ruhroh_assets.demo import ensure_demo
from ruhroh_assets.review.bundle_files import OUR_CONTRACTS
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets.technical.suite import SuiteTerms
from ruhroh_assets_tests.decision.samples import SEPTEMBER, full_study, unclassified
from ruhroh_assets_tests.review.signed import bundle_of, write
from ruhroh_assets_tests.studies import compute

CONTRACTS = [
    *(
        (FIELDS[role], model)
        for role, model in OUR_CONTRACTS.items()
        if role != "public-comparison"
    ),
    (FIELDS["benchmark-claim"], ClaimDocument),
    (FIELDS["decision-packet"], PacketDocument),
    (FIELDS["findings"], FindingsDocument),
    (FIELDS["outcome-frontier"], FrontierDocument),
    (FIELDS["scale-analysis"], AnalysisDocument),
    (PAIR_FIELDS, Pair),
]


def models_in(hint):
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        yield hint
    for part in typing.get_args(hint):
        yield from models_in(part)


def without_a_rule(rule, model):
    match rule:
        case Sorted(item=inner) | Keyed(value=inner) | Prepared(fields=inner):
            yield from without_a_rule(inner, model)
        case Leaf():
            yield model.__name__
        case Out() | Reference():
            pass
        case _:
            model.model_rebuild()
            for name, field in model.model_fields.items():
                if (key := field.alias or name) not in rule:
                    yield f"{model.__name__}.{key}"
                    continue
                for inner in models_in(field.annotation):
                    yield from without_a_rule(rule[key], inner)


@pytest.mark.parametrize(("rule", "model"), CONTRACTS, ids=[m.__name__ for _, m in CONTRACTS])
def test_every_field_of_a_contract_is_classified(rule, model):
    assert not set(without_a_rule(rule, model)), "Give each a rule in decision/public/."


def test_a_contract_that_gains_a_field_is_noticed():
    grown = create_model("Grown", __base__=SuiteTerms, owner_email=(str, ...))
    assert [*without_a_rule(FIELDS["suite"], grown)] == ["Grown.ownerEmail"]


@pytest.mark.parametrize("make", [full_study, ensure_demo])
@pytest.mark.integration
def test_every_field_that_a_study_writes_is_classified(tmp_path, make):
    """Open contracts don't declare all of theirs."""
    state = compute(study := make(tmp_path / "study"), "july", SEPTEMBER)
    assert not unclassified(study, state), "Give each a rule in decision/public/."
    assert not verify_bundle(write(tmp_path / "bundle", bundle_of(state))).errors


def test_an_unknown_field_stays_out_at_any_depth():
    runs = pa.table({key: ["x"] for key in ("run_id", "sample_id", "task", "scenario", "target")})
    redaction = Redaction(
        Pseudonyms(Names.of(runs, PublicSettings()), {}), {}, HashedFiles({}, bytes)
    )
    document = {"a": 1, "new": 2, "b": {"was": "a number"}, "c": [{"d": 3, "new": 4}]}
    assert redaction.copy(document, plain("a b") | {"c": plain("d")}, "f") == {
        "a": 1,
        "c": [{"d": 3}],
    }
    assert redaction.unclassified == {"f:new", "f:b", "f:c:new"}
