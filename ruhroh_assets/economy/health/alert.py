"""Something in a ledger that a person should look at."""

from dataclasses import dataclass, field
from typing import Literal

from ruhroh_assets.core.contract import Json

Kind = Literal[
    "escalation_rate", "escalation_spike", "unstable_prefix", "cache_miss", "egress_mismatch"
]


@dataclass(frozen=True)
class Alert:
    kind: Kind
    finding: str
    remedy: str
    facts: Json = field(default_factory=dict)

    def wire(self) -> Json:
        return {"kind": self.kind, **self.facts, "message": self.finding, "remedy": self.remedy}
