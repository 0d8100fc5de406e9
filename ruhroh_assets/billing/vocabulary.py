"""The kinds of amount on a bill, and the ways in which a row can join the runs."""

from typing import Literal, get_args

KindV1 = Literal["charge", "credit", "refund", "commitment", "tax", "prepaid", "capacity"]
Kind = Literal[KindV1, "adjustment"]
MatchClass = Literal["exact", "bounded", "allocated", "ambiguous", "unmatched"]

KINDS_V1: tuple[KindV1, ...] = get_args(KindV1)
KINDS: tuple[Kind, ...] = get_args(Kind)
MATCH_CLASSES: tuple[MatchClass, ...] = get_args(MatchClass)
# A row in one of these classes belongs to nobody, so its reconciliation is not ready.
UNRESOLVED: tuple[MatchClass, ...] = ("ambiguous", "unmatched")
