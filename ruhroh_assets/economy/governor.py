"""Admits calls against the caps, and records each one before it is sent and once it has ended."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TypedDict, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ruhroh_assets.core.money import exact_sum, money_text
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.economy.attempts import Attempt, BesideTokens, Outcome, Refused
from ruhroh_assets.economy.caps import (
    HARD,
    SOFT,
    Account,
    Amount,
    Caps,
    RunHandle,
    Scope,
    Scopes,
    Spending,
    dollars,
    new_id,
    usd,
)
from ruhroh_assets.economy.entries import (
    Call,
    Egress,
    Entry,
    Event,
    Judgement,
    Reservation,
    Run,
    Tier,
)
from ruhroh_assets.economy.ledger import Ledger, Tally
from ruhroh_assets.economy.sdk.gate import governed
from ruhroh_assets.economy.sdk.requests import Conversations
from ruhroh_assets.economy.tariff import Estimate, LocalRate, Prices, Tariff, is_unbilled
from ruhroh_assets.prices.rates import Rates
from ruhroh_assets.technical.usage_shapes import Tokens

_LOG = logging.getLogger("ruhroh_assets.economy")
_TERMINAL = threading.Lock()

Client = TypeVar("Client")
_PASS_SCOPE = "Start its thread with `contextvars.copy_context().run`, or give it a {} of its own."


@dataclass(frozen=True)
class Notice:
    """Something that the host should show its user."""

    name: str  # that of its event in the ledger
    text: str
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ConsentCard:
    """The question that a person is asked before a call goes over a soft cap."""

    reason: str
    provider: str
    model: str
    estimate_usd: Decimal | None

    def __str__(self) -> str:
        cost = "unknown" if self.estimate_usd is None else f"at most {dollars(self.estimate_usd)}"
        return f"{self.reason}. The cost at {self.provider} {self.model} is {cost}. Send anyway?"


class _Stamp(TypedDict):
    """When a line of the ledger was written, and in which blocks."""

    ts: datetime
    session_id: str
    run_id: str | None
    turn_id: str | None


Notifier = Callable[[Notice], None]
# Returns True to send this one call. Anything else refuses it, so it can run locally.
Consent = Callable[[ConsentCard], bool]
# Records a cloud request before it leaves. If it raises, the request stays here.
EgressLog = Callable[[Egress], None]
Breaker = Callable[[str], bool]  # returns True while that provider is not to be called
Clock = Callable[[], datetime]


def system_clock() -> datetime:
    return datetime.now(UTC)


def log_notice(notice: Notice) -> None:
    _LOG.warning("%s", notice.text)


def ask_on_terminal(card: ConsentCard) -> bool:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return False
    with _TERMINAL:
        print(f"{card} [s]end, or run [L]ocally instead: ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("s", "send", "y", "yes")


class Governor:
    """Admits, records and prices model calls. See docs/economy/governor.md.

    Threads and processes that share a folder share its caps.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        daily_usd: Amount | None = None,
        weekly_usd: Amount | None = None,
        turn_usd: Amount | None = None,
        session_usd: Amount | None = None,
        timezone: str = "UTC",
        session_id: str | None = None,
        prices: Prices | None = None,
        contracted: bool = False,
        local_rate: LocalRate | None = None,
        context_limits: Mapping[str, int] | None = None,
        bounds: Mapping[str, Amount] | None = None,
        notifier: Notifier = log_notice,
        consent: Consent = ask_on_terminal,
        egress: EgressLog | None = None,
        breaker: Breaker | None = None,
        clock: Clock = system_clock,
    ) -> None:
        limits = {
            "day": usd(daily_usd, "daily_usd"),
            "week": usd(weekly_usd, "weekly_usd"),
            "turn": usd(turn_usd, "turn_usd"),
            "session": usd(session_usd, "session_usd"),
        }
        try:
            zone = ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("`timezone` must be an IANA name, such as Asia/Tokyo.") from None
        self.folder = Path(folder).expanduser().absolute()
        self._caps = Caps({name: cap for name, cap in limits.items() if cap is not None})
        self._tariff = Tariff(prices, contracted, local_rate, context_limits or {}, bounds or {})
        self._ledger = Ledger(self.folder, zone)
        self._notifier, self._consent, self._egress = notifier, consent, egress
        self._breaker, self._clock = breaker, clock
        self._scopes = Scopes(session_id or new_id())
        self._conversations = Conversations()

    def wrap(
        self,
        client: Client,
        *,
        task_type: str | None = None,
        provider: str | None = None,
        tier: Tier = "cloud",
    ) -> Client:
        """Return a governed copy of an `openai` or `anthropic` client."""
        return governed(
            client, self, self._conversations, task_type=task_type, provider=provider, tier=tier
        )

    @property
    def scope(self) -> Scope:
        return self._scopes.current

    @contextmanager
    def session(self, session_id: str | None = None) -> Iterator[str]:
        """Open a session, and yield its id. Processes that give the same id share its cap."""
        session_id = session_id or new_id()
        with self._scopes.within("session", session_id=session_id):
            yield session_id

    @contextmanager
    def turn(self, turn_id: str | None = None, *, task_type: str | None = None) -> Iterator[str]:
        """Open a turn, and yield its id."""
        turn_id, task_type = turn_id or new_id(), task_type or self.scope.task_type
        with self._scopes.within("turn", turn_id=turn_id, task_type=task_type):
            yield turn_id

    @contextmanager
    def run(self, task: str, *, target: str, scenario: str | None = None) -> Iterator[RunHandle]:
        """Record the block as a run of `task` by the agent `target`. Both are stored: use ids."""
        run, status = RunHandle(new_id()), "error"
        line = partial(Run, task=str(task), target=target, scenario=scenario)
        with self._scopes.within("run", run_id=run.id):
            self._record(line(**self._stamp(), status="started"))
            try:
                yield run
                status = "ended"
            except Refused:
                status = "refused"
                raise
            finally:
                accepted = None if run.accepted is None else bool(run.accepted)
                self._record(line(**self._stamp(), status=status, accepted=accepted))

    def judge(self, call_id: str, verified: bool) -> None:
        """Record a verdict on a call's output."""
        self._record(Judgement(**self._stamp(), call_id=call_id, verified=verified))

    def note(self, name: str, details: Mapping[str, str] | None = None) -> int:
        """Record an event, and return how many of that name the session now has."""
        with self._ledger.locked() as tally:
            self._ledger.append(self._event(name, details or {}))
            return tally.events(self.scope.session_id, name)

    def notify(self, notice: Notice) -> None:
        """Tell the notifier. Its failure is only logged, so that no paid reply is lost."""
        try:
            self._notifier(notice)
        except Exception:
            _LOG.exception("The notifier failed on: %s", notice.text)

    def now(self) -> datetime:
        """Return the time to the millisecond, as it is stored."""
        moment = as_utc(self._clock())
        return moment.replace(microsecond=moment.microsecond // 1000 * 1000)

    def entries(self) -> Iterator[Entry]:
        return self._ledger.entries()

    def spending(self) -> Spending:
        """Return the spend of the current `day`, `week`, `session` and `turn`."""
        with self._ledger.locked() as tally:
            return tally.spending(self.now(), self.scope.session_id, self.scope.turn_id)

    def breaker_is_open(self, provider: str) -> bool:
        if self._breaker:
            return self._breaker(provider)
        with self._ledger.locked() as tally:
            return tally.breaker_is_open(provider, self.now())

    def batch(self, batch_id: str) -> list[Reservation]:
        with self._ledger.locked() as tally:
            return tally.batch(batch_id)

    def rates(self, provider: str, model: str) -> Rates | None:
        return self._tariff.rates(provider, model, self.now())

    def estimate(self, attempt: Attempt) -> Decimal | None:
        """Return the most that the attempt can cost, if that is known."""
        return self._tariff.estimate(attempt, self.now()).usd

    def reserve(self, attempt: Attempt) -> Reservation:
        """Admit the attempt, or raise `Refused`. Send it only afterwards, and then `settle` it."""
        return self.reserve_all([attempt])[0]

    def reserve_all(self, attempts: Sequence[Attempt]) -> list[Reservation]:
        """Admit all of the attempts or none. They have one provider and one tier."""
        first, missed = attempts[0], self._scopes.missed()
        try:
            if first.tier == "cloud" and (caps := missed.intersection(self._caps.limits)):
                problem = f"This call is outside the open {min(caps)}, and would escape its cap."
                raise Refused("unscoped", problem, _PASS_SCOPE.format(min(caps)))
            if first.tier == "cloud" and self._breaker and self._breaker(first.provider):
                raise _breaker_refusal(first.provider)
            admitted = self._admit(attempts, consented=False)
            if isinstance(admitted, ConsentCard):
                self._ask(admitted)  # without the lock, since a person may take minutes
                admitted = self._admit(attempts, consented=True)
        except Refused as refusal:
            facts = {"provider": first.provider, "model": first.model}
            self.note("refused", {"rule": refusal.rule} | facts)
            raise
        assert isinstance(admitted, list)
        if "run" in missed and self.note("unscoped", {"callId": admitted[0].call_id}) == 1:
            text = "A call is outside the open run, so that run's cost leaves it out."
            self.notify(Notice("unscoped", f"{text} {_PASS_SCOPE.format('run')}"))
        if self._egress and first.tier == "cloud":
            for line in map(_egress_of, admitted, attempts):
                self._egress(line)
        return admitted

    def settle(self, reserved: Reservation, outcome: Outcome) -> Call:
        """Price and record how a call ended. Only a reservation's first settlement is recorded."""
        if is_unbilled(reserved, outcome):
            nothing = Tokens(input_tokens=0, output_tokens=0)
            outcome = replace(outcome, tokens=nothing, charge=(Decimal(), "metered"))
        cost = self._tariff.cost(reserved, outcome)
        call = Call(
            **dict(reserved) | {"kind": "call"},
            status=outcome.status,
            http_status=outcome.http_status,
            duration_ms=outcome.duration_ms,
            usage=outcome.usage,
            cost_usd=cost.usd,
            cost_basis=cost.basis,
            charged_usd=cost.charged,
            served_model=outcome.served_model,
            fingerprint=outcome.fingerprint,
            request_id=outcome.request_id,
            price_tier="batch" if reserved.batch else outcome.price_tier,
            **(outcome.response.beside_tokens() if outcome.response else BesideTokens()),
        )
        with self._ledger.locked() as tally:
            if not tally.is_unsettled(reserved.call_id):
                return call
            self._ledger.append(call)
            notices = self._thresholds(tally, tally.spending(call.ts, "", None))
            charged = call.counted_usd
            if charged and reserved.estimate_usd is not None and charged > reserved.estimate_usd:
                text = f"A call cost {dollars(charged)}, more than was reserved for it."
                notices.append(Notice("overrun", text, {"callId": reserved.call_id}))
                self._ledger.append(self._event("overrun", notices[-1].details))
        for notice in notices:
            self.notify(notice)
        return call

    def _admit(
        self, attempts: Sequence[Attempt], *, consented: bool
    ) -> list[Reservation] | ConsentCard:
        first, notices = attempts[0], []
        stamp, shared = self._stamp(), self._scopes.shared
        accounts = {kind: self._scopes.accounts(kind) for kind, _ in self._caps.among(HARD)}
        uses_turns, turns = self._scopes.uses_turns, list(self._scopes.accounts("turn"))
        if not turns and uses_turns and "turn" in accounts and first.tier == "cloud":
            turns = [shared["turn"].account]
        innermost = stamp["session_id"], stamp["turn_id"]
        outer_turns = tuple(turn for turn in turns if turn != innermost)
        estimates = [self._tariff.estimate(attempt, stamp["ts"]) for attempt in attempts]
        reserved = [
            self._reservation(*pair, stamp, outer_turns)
            for pair in zip(attempts, estimates, strict=True)
        ]
        try:
            with self._ledger.locked() as tally:
                if first.tier == "local":
                    self._ledger.append(*reserved)
                    return reserved
                if not self._breaker and tally.breaker_is_open(first.provider, stamp["ts"]):
                    raise _breaker_refusal(first.provider)
                spending = dict(tally.spending(stamp["ts"], *innermost))
                if uses_turns:
                    for kind, blocks in accounts.items():
                        spending[kind] = shared[kind].spend(blocks, tally.spend_of)
                notices = self._thresholds(tally, spending)
                if (card := self._check(first, estimates, spending)) and not consented:
                    return card
                self._ledger.append(*reserved, durable=True)
                for kind, blocks in accounts.items():
                    if blocks or uses_turns:
                        shared[kind].admit(blocks, tally.spend_of)
                self._ledger.append_egress(map(_egress_of, reserved, attempts))
                return reserved
        finally:
            for notice in notices:
                self.notify(notice)

    def _check(
        self, first: Attempt, estimates: list[Estimate], spending: Spending
    ) -> ConsentCard | None:
        """Raise `Refused` at a hard cap, and return the card to consent to at a soft one."""
        gaps = sorted((gap for gap in estimates if gap.usd is None), key=lambda gap: gap.priced)
        if gaps and self._caps.among(HARD):
            problem = f"{gaps[0].problem}, so a hard cap can't admit it."
            raise Refused("unbounded" if gaps[0].priced else "unpriced", problem, gaps[0].remedy)
        total = exact_sum(estimate.usd or Decimal() for estimate in estimates)
        if refusal := self._caps.hard_stop(spending, total):
            raise refusal
        # Only the call that crosses a soft cap needs no consent, in a batch as anywhere.
        earlier = exact_sum(estimate.usd or Decimal() for estimate in estimates[:-1])
        reason = self._caps.over_budget(spending, earlier)
        if gaps and not gaps[0].priced and self._caps.among(SOFT):
            reason = reason or f"{gaps[0].problem} in `prices`, so the budget can't count it"
        if not reason:
            return None
        return ConsentCard(reason, first.provider, first.model, None if gaps else total)

    def _ask(self, card: ConsentCard) -> None:
        if self._consent(card) is not True:
            remedy = "Run it locally, change the budget, or pass a `consent` that can approve it."
            raise Refused("consent", f"{card.reason}. Nobody consented to this call.", remedy)
        estimate = "unknown" if card.estimate_usd is None else money_text(card.estimate_usd)
        self.note("consent", {"provider": card.provider, "model": card.model, "estimate": estimate})

    def _thresholds(self, tally: Tally, spending: Spending) -> list[Notice]:
        """Record and return the new notices. Under the lock, only one process gets each."""
        new = [
            Notice("threshold", text, details)
            for details, text in self._caps.thresholds(spending)
            if not tally.was_notified(details)
        ]
        if new:
            self._ledger.append(*(self._event(notice.name, notice.details) for notice in new))
        return new

    def _reservation(
        self, attempt: Attempt, estimate: Estimate, stamp: _Stamp, outer_turns: tuple[Account, ...]
    ) -> Reservation:
        return Reservation(
            **stamp,
            outer_turns=outer_turns or None,
            call_id=new_id(),
            provider=attempt.provider,
            model=attempt.model,
            tier=attempt.tier,
            task_type=attempt.task_type or self.scope.task_type or "unspecified",
            brief_hash=attempt.brief_hash,
            trigger=attempt.trigger,
            distilled=attempt.distilled,
            distillation=attempt.distillation,
            batch=attempt.price_tier == "batch",
            estimate_usd=estimate.usd,
            token_estimate_usd=estimate.of_tokens,
        )

    def _stamp(self) -> _Stamp:
        scope = self.scope
        return _Stamp(
            ts=self.now(), session_id=scope.session_id, run_id=scope.run_id, turn_id=scope.turn_id
        )

    def _event(self, name: str, details: Mapping[str, str]) -> Event:
        return Event(**self._stamp(), name=name, details=dict(details))

    def _record(self, entry: Entry) -> None:
        with self._ledger.locked():
            self._ledger.append(entry)


def _breaker_refusal(provider: str) -> Refused:
    problem = f"Calls to {provider} keep failing, so its breaker is open."
    return Refused("breaker", problem, "Run it locally, or try again in a minute.")


def _egress_of(reserved: Reservation, attempt: Attempt) -> Egress:
    return Egress(
        ts=reserved.ts,
        call_id=reserved.call_id,
        provider=attempt.provider,
        model=attempt.model,
        brief_hash=attempt.brief_hash,
        bytes_sent=attempt.bytes_sent,
    )
