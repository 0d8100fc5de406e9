"""The classes of work, and where each goes. This table is the whole routing policy."""

from dataclasses import dataclass
from typing import Literal

TaskType = Literal["plan", "act", "review", "utility"]
BudgetClass = Literal["must-be-right", "cheap-ok"]


@dataclass(frozen=True)
class Rule:
    """Work starts locally. It goes to the cloud only if one of the three conditions holds."""

    task_type: TaskType
    budget_class: BudgetClass
    after_failures: int | None = None  # of the local model
    below_confidence: float | None = None  # of the local planner
    high_stakes: bool = False  # at once, unless the local model is declared strong at this


TABLE: dict[str, Rule] = {
    "exploration": Rule("utility", "cheap-ok"),
    "search": Rule("utility", "cheap-ok"),
    "summary": Rule("utility", "cheap-ok"),
    "title": Rule("utility", "cheap-ok"),
    "utility": Rule("utility", "cheap-ok"),
    "scaffolding": Rule("act", "cheap-ok"),
    "bulk": Rule("act", "cheap-ok"),
    "feature": Rule("act", "must-be-right", after_failures=2),
    "review": Rule("review", "must-be-right", after_failures=2, high_stakes=True),
    "planning": Rule("plan", "must-be-right", after_failures=2, below_confidence=0.5),
}
