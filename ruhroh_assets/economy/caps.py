"""Hard and soft caps, and the session and turn that a call counts against."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from typing import Any

from ruhroh_assets.core.money import EXACT, exact_sum, money_text
from ruhroh_assets.core.words import counted
from ruhroh_assets.economy.attempts import Refused

Amount = Decimal | int | float | str
Account = tuple[str, ...]  # a session's id and, for a turn in it, the turn's

_THRESHOLDS = (50, 80, 100)  # percent
HARD, SOFT = ("turn", "session"), ("day", "week")
_NO_TURN = "(no turn)"
_KEPT_ACCOUNTS = 64  # beyond this, those that can no longer be the fullest are forgotten


def usd(value: Amount | None, name: str) -> Decimal | None:
    """Return the setting called `name` as an exact amount, or raise `ValueError`."""
    if value is None:
        return None
    try:
        amount = Decimal(str(value))
        if amount >= 0 and abs(amount.adjusted()) < 30 and amount.is_finite():
            return amount
    except InvalidOperation:
        pass
    raise ValueError(f'`{name}` must be an amount of USD, 0 or more, such as "2.50".')


def dollars(amount: Decimal) -> str:
    whole, _, cents = money_text(amount).partition(".")
    return f"${whole}.{cents:0<2}"


@dataclass(frozen=True)
class Spend:
    """What a day, week, session or turn has been charged for cloud calls, in USD."""

    period: str
    spent: Decimal  # calls that ended; one of unknown cost is charged its estimate
    reserved: Decimal  # calls in flight, or cut off
    unbounded: int  # calls with neither a cost nor an estimate
    dearest: Decimal  # of any call in the ledger, which stands in for each of those
    shared: bool = False  # by the calls outside any turn, or outside any session

    @property
    def committed(self) -> Decimal:
        return exact_sum([self.spent, self.reserved, EXACT.multiply(self.unbounded, self.dearest)])

    def plus(self, other: "Spend") -> "Spend":
        return replace(
            self,
            spent=EXACT.add(self.spent, other.spent),
            reserved=EXACT.add(self.reserved, other.reserved),
            unbounded=self.unbounded + other.unbounded,
        )

    def against(self, cap: Decimal) -> str:
        reserved = f" and {dollars(self.reserved)} reserved" if self.reserved else ""
        rest = f", beside {counted(self.unbounded, 'call')} of unknown cost" * bool(self.unbounded)
        return f"{dollars(self.spent)} is spent{reserved} of {dollars(cap)}{rest}"


Spending = Mapping[str, Spend]  # by "day", "week", "session" and "turn"


@dataclass(frozen=True)
class Caps:
    """The limits of one governor, in USD."""

    limits: Mapping[str, Decimal]  # by the keys of `Spending`

    def among(self, names: tuple[str, ...]) -> list[tuple[str, Decimal]]:
        return [(name, self.limits[name]) for name in names if name in self.limits]

    def hard_stop(self, spending: Spending, estimate: Decimal) -> Refused | None:
        """Return the refusal if a call of this estimate could pass a hard cap."""
        for name, cap in self.among(HARD):
            spend = spending[name]
            if spend.unbounded or EXACT.add(spend.committed, estimate) > cap:
                remedy = f"Run it locally, lower its output limit, start a new {name} "
                if spend.shared:
                    remedy = (
                        f"Calls outside a {name} share one cap with the fullest earlier {name}. "
                        f"Put this one in `with governor.{name}():` "
                    )
                return Refused(
                    f"{name}_cap",
                    f"This could pass the {name}'s hard cap: {spend.against(cap)}, "
                    f"and it can cost {dollars(estimate)}.",
                    f"{remedy}or raise `{name}_usd`.",
                )
        return None

    def over_budget(self, spending: Spending, batch: Decimal) -> str | None:
        """Return why consent is needed, if a soft cap is reached once `batch` is added."""
        for name, cap in self.among(SOFT):
            if EXACT.add((spend := spending[name]).committed, batch) >= cap:
                over = "Over" if spend.committed >= cap else "This batch could go over"
                return f"{over} budget for the {name} {spend.period}: {spend.against(cap)}"
        return None

    def thresholds(self, spending: Spending) -> Iterator[tuple[dict[str, str], str]]:
        """Yield each threshold that is reached, and its notice. Calls in flight don't count yet."""
        for name, cap in self.among(SOFT):
            spend = spending[name]
            for percent in _THRESHOLDS:
                if EXACT.multiply(spend.spent, 100) >= EXACT.multiply(cap, percent):
                    facts = {"cap": name, "period": spend.period, "capUsd": money_text(cap)}
                    text = f"{percent}% of the budget for the {name} {spend.period} is used"
                    yield facts | {"percent": str(percent)}, f"{text}: {spend.against(cap)}."


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Scope:
    """The session, run and turn that a call belongs to."""

    session_id: str
    run_id: str | None = None
    turn_id: str | None = None
    task_type: str | None = None  # for calls that don't state their own
    blocks: frozenset[str] = frozenset()  # those that it is in: "session", "run" and "turn"


def _fullness(spend: Spend) -> tuple[bool, Decimal]:
    return bool(spend.unbounded), spend.committed


class SharedAccount:
    """The account of the calls that are outside every turn, or outside every session.

    Any earlier block may have left such a call behind, so the call must fit in each block's cap.
    `spend` and `admit` need the ledger's lock.
    """

    def __init__(self, account: Account) -> None:
        self.account, self.calls = account, 0
        self._used: set[Account] = set()

    def spend(self, blocks: Mapping[Account, int], spend_of: Callable[[Account], Spend]) -> Spend:
        """Return the fullest account that a call in these blocks counts against.

        Each block has the number of `calls` as it opened, since only later ones may be its own.
        """
        shared = spend_of(self.account)
        if not blocks:
            earlier = (spend_of(account).plus(shared) for account in self._used)
            return replace(max([shared, *earlier], key=_fullness), shared=True)
        spends = (
            spend_of(account)
            if calls == self.calls or account == self.account
            else spend_of(account).plus(shared)
            for account, calls in blocks.items()
        )
        return max(spends, key=_fullness)

    def admit(self, blocks: Mapping[Account, int], spend_of: Callable[[Account], Spend]) -> None:
        self.calls += not blocks
        self._used |= blocks.keys() - {self.account}
        if len(self._used) > _KEPT_ACCOUNTS:
            spends = {account: spend_of(account) for account in self._used}
            fullest = max(
                spends, key=lambda account: (spends[account].unbounded, spends[account].spent)
            )
            self._used = {fullest, *(account for account in spends if spends[account].reserved)}


@dataclass
class _Block:
    scope: Scope
    outer: "_Block | None" = None
    kind: str = ""
    shared_calls: int = 0  # those outside any block of its kind, as it opened
    abandoned: bool = False  # it ended out of order or in another context, as a generator's may


class Scopes:
    """The open blocks of one governor, in every thread and task."""

    def __init__(self, session_id: str) -> None:
        self._outermost = _Block(Scope(session_id))
        self._current: ContextVar[_Block] = ContextVar("scope")
        self._open: list[str] = []  # the blocks of every thread and task
        self.uses_turns = False
        self.shared = {
            "turn": SharedAccount((session_id, _NO_TURN)),
            "session": SharedAccount((session_id,)),
        }

    @property
    def current(self) -> Scope:
        return self._innermost().scope

    def _innermost(self) -> _Block:
        block = self._current.get(self._outermost)
        while block.abandoned and block.outer:
            block = block.outer
        return block

    @contextmanager
    def within(self, kind: str, **changes: Any) -> Iterator[Scope]:
        outer = self._innermost()
        scope = replace(outer.scope, **changes, blocks=outer.scope.blocks | {kind})
        block = _Block(scope, outer, kind, self.shared[kind].calls if kind in HARD else 0)
        token = self._current.set(block)
        self.uses_turns |= kind == "turn"
        self._open.append(kind)
        try:
            yield scope
        finally:
            self._open.remove(kind)
            try:
                if self._innermost() is block:
                    self._current.reset(token)
                else:
                    block.abandoned = True
            except ValueError:
                block.abandoned = True

    def missed(self) -> set[str]:
        """Return the blocks that are open elsewhere and not here, as in a thread of theirs."""
        return set(self._open) - self.current.blocks

    def accounts(self, kind: str) -> dict[Account, int]:
        """Return every turn that this code is in, or its session, with their `shared_calls`."""
        found: dict[Account, int] = {}
        block: _Block | None = self._innermost()
        while block:
            if block.kind == kind and not block.abandoned:
                if kind == "session":
                    return {(block.scope.session_id,): block.shared_calls}
                found[block.scope.session_id, str(block.scope.turn_id)] = block.shared_calls
            block = block.outer
        return found


@dataclass(slots=True)
class RunHandle:
    """An open run. Set `accepted` before its block ends: an unjudged run is not accepted."""

    id: str
    accepted: bool | None = None
