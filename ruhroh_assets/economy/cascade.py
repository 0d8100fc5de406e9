"""Takes a task from its first attempt to a routed, governed and judged result."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal

from ruhroh_assets.core.money import exact_sum, money_text
from ruhroh_assets.economy.attempts import CallFailed, Provider, Refused, Reply, Request
from ruhroh_assets.economy.brief.briefer import Briefer
from ruhroh_assets.economy.brief.chunks import Bm25Index, Index
from ruhroh_assets.economy.brief.document import Brief, fenced
from ruhroh_assets.economy.brief.files import delegated_files
from ruhroh_assets.economy.brief.secrets import vendor_keys
from ruhroh_assets.economy.governor import Governor
from ruhroh_assets.economy.profiles import FLOOR, Profile, profile_of, ranked, stored_profile, unfit
from ruhroh_assets.economy.session import TABLE, Rule, Session, Task, Turn
from ruhroh_assets.economy.verifier import Verifier

Review = Literal["agreed", "disagreed", "unclear"]
Model = tuple[Provider, str]  # and the model's name there

LOGGED_PER_HOUR = 5
_LOCAL_ATTEMPTS = 2
_MAX_OBJECTION = 1_000

_REQUEST = re.compile(
    r"\b(?:(?:use|try|ask|switch to|escalate to) (?:the |a |your )?"
    r"(?:better|best|stronger|strongest|bigger|smarter|cloud) model"
    r"|escalate (?:this |it )?to (?:the )?cloud)\b".replace(" ", r"\s+"),
    re.IGNORECASE,
)
# In doubt, a sentence is no request: a missed one costs a retry, and a false one costs money.
_DOUBT = re.compile(r"\b(?:not|no|never|dont|stop|avoid|without|why|if|unless)\b|n['\u2019]t\b")
_PASTED = re.compile(r'```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|^>[^\n]*', re.S | re.M)
_REVIEW = (
    "Do not do the intent yourself. Review the draft: reply AGREE, or DISAGREE and the reason if "
    "it has an error that would change the outcome. Style is no such error.\n"
)
_VERDICT = re.compile(r"(?:<think>.*?</think>)?\W*(?:verdict\W*)?(dis)?agree\b\W*(.*)", re.I | re.S)


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What is known of a task when its next attempt is routed."""

    failures: int = 0  # of the local model, in this task
    confidence: float | None = None
    asked: bool = False  # by the user, in their own words
    strong_local: bool = False  # the local model's profile has this task type as a strength


def cloud_trigger(rule: Rule, now: Situation) -> str | None:
    """Return why the next attempt belongs in the cloud, or None to keep it local."""
    if now.asked:
        return "user request"
    if rule.after_failures and now.failures >= rule.after_failures:
        return f"{now.failures} failed verifications"
    if now.confidence is not None and now.confidence < (rule.below_confidence or 0):
        return "low planner confidence"
    return "high stakes" if rule.high_stakes and not now.strong_local else None


@dataclass(frozen=True)
class Selection:
    profiles: list[Profile]  # the first is the choice, and the rest stand by for an outage
    passed_over: list[str]  # a sentence for each of the others


def select(
    profiles: Iterable[Profile],
    rule: Rule,
    tokens: tuple[int, int],  # in, and the most out
    floor: float,
    is_open: Callable[[Profile], bool],  # its provider's breaker
) -> Selection:
    """Return the fit cloud models, cheapest first, and why each other was passed over."""
    selection = Selection([], [])
    floor = floor if rule.budget_class == "must-be-right" else 0
    for profile in ranked(profiles, rule.task_type, *tokens):
        reason = unfit(profile, rule.task_type, sum(tokens), floor)
        if not reason and is_open(profile):
            reason = "keeps failing, so its breaker is open"
        if reason:
            selection.passed_over.append(f"{profile.provider}/{profile.model} {reason}.")
        else:
            selection.profiles.append(profile)
    return selection


def typed_request(text: str) -> bool:
    """Return whether the text asks for the stronger model, outside quotes and fences."""
    sentences = re.split(r"[.!?;\n]", _PASTED.sub(" ", text).lower())
    return any(_REQUEST.search(sentence) and not _DOUBT.search(sentence) for sentence in sentences)


class Requests:
    """One session's requests to escalate. A typed one is honoured, and any other only logged.

    `log` takes an event's name and details, which never quote the text.
    """

    def __init__(
        self, log: Callable[[str, dict[str, str]], object], clock: Callable[[], datetime]
    ) -> None:
        self._log, self._clock = log, clock
        self._turns: dict[int, Turn] = {}  # by identity, since the same words may be typed again
        self._files: dict[str, str] = {}
        self._logged: list[datetime] = []

    def honoured(self, turns: Sequence[Turn], files: Mapping[str, str]) -> bool:
        """Return whether the user's latest turn asks to escalate. A turn or file counts once."""
        new = [turn for turn in turns if id(turn) not in self._turns]
        changed = {path: text for path, text in files.items() if self._files.get(path) != text}
        self._turns = {id(turn): turn for turn in turns}
        self._files |= changed
        borne = [(t.role, t.source or "", t.text) for t in new if t.role not in ("user", "system")]
        for origin, source, text in borne + [("file", *file) for file in changed.items()]:
            if _REQUEST.search(text):
                self._ignore(origin, source)
        typed = [turn.text for turn in new if turn.role == "user"]
        if asked := bool(typed) and typed_request(typed[-1]):
            self._log("escalation_request", {"origin": "user", "honoured": "true"})
        return asked

    def _ignore(self, origin: str, source: str) -> None:
        """Log a request that wasn't typed, up to a limit: a planted one can't fill the ledger."""
        now = self._clock()
        self._logged = [at for at in self._logged if now - at < timedelta(hours=1)]
        if len(self._logged) < LOGGED_PER_HOUR:
            self._logged.append(now)
            details = {"origin": origin, "source": source[:200], "honoured": "false"}
            if len(self._logged) == LOGGED_PER_HOUR:
                details["rateLimited"] = "true"
            self._log("escalation_request", details)


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a task gives back."""

    reply: Reply  # the one that answers the task
    verified: bool | None  # `None` without a verifier
    review: Review | None  # the local model's, of cloud prose
    replies: tuple[Reply, ...]  # all of them, in order
    notes: tuple[str, ...]  # why a route was not taken, and what was masked
    compression: float  # the size of the reply's brief, as a share of the session's

    @property
    def text(self) -> str:
        return self.reply.text

    @property
    def badge(self) -> str:
        """Return the model and cost, to show beside the text. All cloud replies count."""
        reply = self.reply
        origin = f"{reply.provider} · {reply.model}"
        if reply.tier == "local":
            return f"{origin} · run locally"
        costs = [paid.cost_usd for paid in self.replies if paid.tier == "cloud"]
        known: list[Decimal] = [cost for cost in costs if cost is not None]
        if not known:
            return f"{origin} · cost unknown"
        return f"{origin} · {'≥ ' if None in costs else ''}${money_text(exact_sum(known))}"


def _clear_to_leave(brief: Brief, governor: Governor) -> None:
    """Store the brief and log what was masked, or refuse it if the intent has a vendor's key."""
    if key := next(vendor_keys(brief.unmask(brief.fields.intent)), None):
        problem = f"The brief was not sent, since it seems to hold a secret: intent ({key.kind})."
        governor.note("refused", {"rule": "secret", "problem": problem})
        raise Refused("secret", problem, "Take it out of the intent.")
    if brief.masked:
        governor.note("masked", {"briefHash": brief.hash, "note": brief.note})
    brief.store(governor.folder)


def _unmasked(reply: Reply, brief: Brief) -> Reply:
    """Return the reply with its secrets back, so that an edit can't overwrite one with a mark."""
    return replace(reply, text=brief.unmask(reply.text))


@dataclass(kw_only=True)
class _Cascade:
    """The attempts of one task."""

    briefer: Briefer
    situation: Situation
    verifier: Verifier | None
    local: Model | None
    cloud: Callable[[Brief], tuple[list[Model], list[str]]]  # best first, and why not the rest
    governor: Governor
    _replies: list[Reply] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _refusal: Refused | CallFailed | None = None  # the cloud's last

    def run(self) -> Result:
        rule = self.briefer.rule
        attempts = rule.after_failures or _LOCAL_ATTEMPTS
        if trigger := cloud_trigger(rule, self.situation):
            if result := self._in_cloud(trigger):
                return result
            return self._locally(attempts, "instead of the cloud")
        result = self._locally(attempts, "local first")
        stuck = replace(self.situation, failures=attempts)
        if result.verified is not False or not (trigger := cloud_trigger(rule, stuck)):
            return result
        if escalated := self._in_cloud(trigger):
            return escalated
        if isinstance(self._refusal, Refused) and self._refusal.rule == "consent":
            return self._locally(1, "instead of the cloud")
        return replace(result, notes=tuple(self._notes))

    def _locally(self, attempts: int, trigger: str) -> Result:
        if not self.local:
            problem = f"This {self.briefer.task.work} task runs locally, and has no local model."
            remedy = "Give `local` a model on any OpenAI-compatible server."
            problem = " ".join([*self._notes, problem])
            raise self._refusal or Refused("no_local_model", problem, remedy)
        context = self.briefer.task.local_context
        extra = f"# Material\n{fenced(context)}\n\n" if context else ""
        for _ in range(attempts):
            brief = self.briefer.build(local=True)
            try:
                reply = self._send(self.local, brief, trigger, extra + brief.tail)
            except CallFailed as failure:  # an outage is no verdict, so it earns no escalation
                failure.add_note("Check that the local server is running, and has that model.")
                raise
            if (verified := self._verify(reply)) is not False:
                break
        return self._result(reply, brief, verified)

    def _in_cloud(self, trigger: str) -> Result | None:
        """Return the cloud's result, if any. With a verifier there is one pass, pass or fail."""
        brief = self.briefer.build()
        if not (reply := self._ask_cloud(brief, trigger)):
            return None
        if self.verifier:
            return self._result(reply, brief, self._verify(_unmasked(reply, brief)))
        review, objection = self._review(reply, brief)
        if review == "disagreed":
            question = "Answer again in full, given this draft and a reviewer's objection to it."
            again = self.briefer.build([f"{question}\n{fenced(reply.text)}\n{fenced(objection)}"])
            if second := self._ask_cloud(again, "local review disagreed"):
                return self._result(second, again, None, self._review(second, again)[0])
        return self._result(reply, brief, None, review)

    def _ask_cloud(self, brief: Brief, trigger: str) -> Reply | None:
        models, passed_over = self.cloud(brief)
        self._notes += passed_over
        if not models:
            return None
        try:
            _clear_to_leave(brief, self.governor)
        except Refused as refusal:
            self._missed(refusal)
            return None
        self._notes += [brief.note] if brief.masked else []
        for model in models:
            try:
                return self._send(model, brief, trigger, brief.tail)
            except CallFailed as failure:
                self._missed(failure)
            except Refused as refusal:  # the next model is no cheaper, and a no is a no
                self._missed(refusal)
                if refusal.rule != "breaker":
                    break
        return None

    def _missed(self, cause: Refused | CallFailed) -> None:
        self._refusal = cause
        self._notes.append(str(cause))

    def _review(self, draft: Reply, brief: Brief) -> tuple[Review | None, str]:
        """Return the local model's review of a draft, and its objection."""
        # The reviewer sees only what has left already, since its objection may go to the cloud.
        if not self.local:
            self._notes.append("The reply was not reviewed, since there is no local model.")
            return None, ""
        tail = f"{brief.tail}# Draft\n{fenced(draft.text)}\n\n{_REVIEW}"
        try:
            reply = self._send(self.local, brief, "local review", tail)
        except (Refused, CallFailed) as cause:  # the draft is paid for, and must not be lost
            self._notes.append(f"The reply was not reviewed. {cause}")
            return None, ""
        verdict = _VERDICT.match(reply.text.strip())
        # An objection needs a reason. A reviewer that can't give one must not spend money.
        if not verdict or (verdict[1] and len(verdict[2].split()) < 3):
            return "unclear", ""
        self.governor.judge(draft.call_id, not verdict[1])
        if not verdict[1]:
            return "agreed", ""
        objection = verdict[2]
        if len(objection) > _MAX_OBJECTION:
            objection = objection[:_MAX_OBJECTION].rpartition(" ")[0]
        return "disagreed", objection

    def _send(self, model: Model, brief: Brief, trigger: str, tail: str) -> Reply:
        provider, name = model
        limit, session_id = self.briefer.task.max_output_tokens, self.governor.scope.session_id
        request = replace(brief.request(name, limit, trigger, session_id), tail=tail)
        reply = provider.send(request)
        self._replies.append(_unmasked(reply, brief))
        self.briefer.session.turns.append(Turn("assistant", reply.text, name))
        return reply

    def _verify(self, reply: Reply) -> bool | None:
        if not self.verifier:
            return None
        if not (outcomes := list(self.verifier(reply.text))):
            raise ValueError("The verifier gave no outcome. Return one for each of its checks.")
        session = self.briefer.session
        session.outcomes += outcomes
        session.turns += [
            Turn("tool", outcome.output, outcome.check) for outcome in outcomes if outcome.output
        ]
        verified = all(outcome.passed for outcome in outcomes)
        self.governor.judge(reply.call_id, verified)
        return verified

    def _result(
        self, reply: Reply, brief: Brief, verified: bool | None, review: Review | None = None
    ) -> Result:
        return Result(
            reply=_unmasked(reply, brief),
            verified=verified,
            review=review,
            replies=tuple(self._replies),
            notes=tuple(dict.fromkeys(self._notes)),
            compression=brief.compression,
        )


class Economy:
    """Runs one session's tasks, one at a time. See docs/economy/README.md."""

    def __init__(
        self,
        governor: Governor,
        *,
        local: Model | None = None,
        cloud: Sequence[Model] = (),
        workspace: str | os.PathLike[str] = ".",
        session: Session | None = None,
        index: Index | None = None,
        floor: float = FLOOR,
    ) -> None:
        _check_models("local", [local] if local else [])
        _check_models("cloud", cloud)
        if not 0 <= floor <= 1:
            raise ValueError("`floor` is a rate of acceptance, from 0 to 1.")
        self.session = session or Session()
        self._governor, self._local, self._floor = governor, local, floor
        self._cloud = {(provider.name, name): (provider, name) for provider, name in cloud}
        self._workspace, self._index = Path(workspace).resolve(), index or Bm25Index()
        self._requests = Requests(governor.note, governor.now)
        self._profiles()  # so that a broken one is found before any call

    def brief(self, task: Task) -> Brief:
        """Return what the cloud would be sent now. Nothing is sent or stored."""
        return self._briefer(task).build()

    def request(self, task: Task, model: str) -> Request:
        """Return the task's brief, masked and stored, for `submit`. It is not routed."""
        _clear_to_leave(brief := self.brief(task), self._governor)
        session_id = self._governor.scope.session_id
        return brief.request(model, task.max_output_tokens, "batch", session_id)

    def run(self, task: Task, verifier: Verifier | None = None) -> Result:
        """Route the task, and return its result.

        It raises `Refused` if no model may take it, and `CallFailed` if the last one is down.
        """
        briefer, governor = self._briefer(task), self._governor
        self.session.goal = self.session.goal or task.intent
        # Inside the host's own turn, its tasks share that turn's cap.
        with governor.turn(governor.scope.turn_id):
            situation = Situation(
                confidence=task.confidence,
                asked=self._requests.honoured(self.session.turns, briefer.files),
                strong_local=briefer.rule.high_stakes and self._strong_local(briefer.rule),
            )
            return _Cascade(
                briefer=briefer,
                situation=situation,
                verifier=verifier,
                local=self._local,
                cloud=lambda brief: self._select(briefer, brief),
                governor=governor,
            ).run()

    def _briefer(self, task: Task) -> Briefer:
        files = delegated_files(self._workspace, task.delegated)
        records = self._governor.folder.resolve()  # earlier briefs must not be sliced into this one
        if records != self._workspace and records.is_relative_to(self._workspace):
            inside = f"{records.relative_to(self._workspace).as_posix()}/"
            files = {path: text for path, text in files.items() if not path.startswith(inside)}
        return Briefer(self.session, task, TABLE[task.work], files, self._index, self._workspace)

    def _profiles(self) -> list[Profile]:
        """Read the cloud models' profiles anew: the weekly job may have rewritten them."""
        folder, rates = self._governor.folder, self._governor.rates
        return [profile_of(folder, *model, rates(*model)) for model in self._cloud]

    def _strong_local(self, rule: Rule) -> bool:
        if not self._local:
            return False
        provider, name = self._local
        profile = stored_profile(self._governor.folder, provider.name, name)
        return profile is not None and rule.task_type in profile.strengths

    def _select(self, briefer: Briefer, brief: Brief) -> tuple[list[Model], list[str]]:
        if not self._cloud:
            return [], ["No cloud model is configured."]
        selection = select(
            self._profiles(),
            briefer.rule,
            (brief.fields.est_tokens_in, briefer.task.max_output_tokens),
            self._floor,
            lambda profile: self._governor.breaker_is_open(profile.provider),
        )
        models = [self._cloud[profile.provider, profile.model] for profile in selection.profiles]
        return models, selection.passed_over


def _check_models(tier: str, models: Sequence[Model]) -> None:
    """Raise `ValueError` unless each is a provider of this tier, with a model's name."""
    # A paid provider given as `local` would get what only the local model may see.
    for model in models:
        if not isinstance(model, tuple) or getattr(model[0], "tier", None) != tier:
            form = '(provider, "model")' if tier == "local" else '[(provider, "model"), ...]'
            raise ValueError(f"`{tier}` is {form}, with a provider whose tier is {tier}.")
