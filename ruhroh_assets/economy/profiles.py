"""What each cloud model costs and is good at. A seed is the prior, and the ledger corrects it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypedDict, get_args

from pydantic import ConfigDict, PositiveInt, ValidationError

from ruhroh_assets.core.canonical import document_bytes, json_sha256
from ruhroh_assets.core.contract import Count, Rate, Text, problems
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.json_text import JsonPastLimit, load_json
from ruhroh_assets.core.limits import SETTINGS_BYTES
from ruhroh_assets.core.money import exact_sum, money_text, per_unit
from ruhroh_assets.core.stats import effective_count, wilson
from ruhroh_assets.economy.entries import PROFILES, Call, Entry, Judgement, Record, Usd, attempts_of
from ruhroh_assets.economy.session import TaskType
from ruhroh_assets.io.files import read_file, write_atomically
from ruhroh_assets.prices.price_list import listed_context, listed_quote
from ruhroh_assets.prices.rates import Item, Rates, parse_rates

FLOOR = 0.7  # the acceptance that must-be-right work needs
MIN_JUDGED = 10  # fewer verdicts than this leave the seed in force
# Old verdicts expire. Otherwise a model below the floor would get no calls, and never recover.
MEMORY = timedelta(days=28)

_SMALL_MODELS = {"mini", "nano", "haiku", "flash", "lite", "small"}
_REMEDY = "Correct it, or delete the file to have it seeded again."


class MeasuredProfile(TypedDict):
    """The part of a profile that is evidence. The rest is seeded, or edited by people."""

    provider: str
    model: str
    avgCostPerVerifiedSuccess: dict[str, str]
    acceptanceRate: dict[str, float]
    judged: dict[str, int]


class Profile(Record):
    """What one model costs and is good at."""

    model_config = ConfigDict(extra="forbid")  # people edit these, and misspell keys

    version: Literal["ruhroh_assets_provider_profile_v1"] = "ruhroh_assets_provider_profile_v1"
    provider: Text
    model: Text
    price_table: dict[str, Any] | None = None  # an entry of a price table
    ctx_limit: PositiveInt | None = None
    strengths: tuple[TaskType, ...]
    avg_cost_per_verified_success: dict[str, Usd] = {}  # these three are by task type
    acceptance_rate: dict[str, Rate] = {}
    judged: dict[str, Count] = {}
    notes: str = ""

    @property
    def file_name(self) -> str:
        return file_name(self.provider, self.model)

    @property
    def rates(self) -> Rates:
        if self.price_table is None:
            return Rates()
        return parse_rates(self.price_table, self.file_name, "priceTable")

    def measured(self) -> MeasuredProfile:
        costs = self.avg_cost_per_verified_success
        return MeasuredProfile(
            provider=self.provider,
            model=self.model,
            avgCostPerVerifiedSuccess={kind: money_text(cost) for kind, cost in costs.items()},
            acceptanceRate=self.acceptance_rate,
            judged=self.judged,
        )

    def to_bytes(self) -> bytes:
        return document_bytes(self.model_dump(mode="json", by_alias=True))


def file_name(provider: str, model: str) -> str:
    """Return a profile's file name. One that was changed, or could be shared, gets a hash."""
    plain = f"{provider}-{model}"
    safe = re.sub(r"[^a-z0-9._-]|^\.", "_", plain.lower())[:100]
    if safe != plain or "-" in provider:
        safe += f"+{json_sha256([provider, model])[:12]}"
    return f"{safe}.json"


def seed(provider: str, model: str) -> Profile:
    """Return a first profile, at the list's newest rates. Small models don't plan or review."""
    rates = listed_quote(Item(model, provider), None).rates
    small = _SMALL_MODELS.intersection(re.findall("[a-z]+", model.lower()))
    return Profile(
        provider=provider,
        model=model,
        price_table=(rates.wire() or None) if rates else None,
        ctx_limit=listed_context(Item(model, provider)),
        strengths=("act", "utility") if small else ("act", "plan", "review", "utility"),
        notes="The first strengths were seeded from the model's name, and not measured.",
    )


def _read_profile(path: Path) -> Profile:
    def refusal(problem: str) -> InputError:
        return InputError(Fault(str(path), None, problem, _REMEDY))

    try:
        document = load_json(read_file(path, str(path), SETTINGS_BYTES), str, distinct_keys=True)
        profile = Profile.model_validate(document)
    except ValidationError as error:
        raise refusal("; ".join(problems(error))) from None
    except JsonPastLimit as error:
        raise error.at(str(path)) from None
    except ValueError as error:
        raise refusal(f"is not valid JSON ({error})") from None
    if profile.file_name != path.name:
        raise refusal(f"describes a model whose file is named {profile.file_name}")
    if profile.price_table is not None:
        parse_rates(profile.price_table, str(path), "priceTable")
    return profile


def read_profiles(folder: Path) -> list[Profile]:
    """Return the stored profiles. `folder` is that of the ledger, here and below."""
    return [_read_profile(path) for path in sorted((folder / PROFILES).glob("[!.]*.json"))]


def _write_profile(folder: Path, profile: Profile) -> None:
    write_atomically(folder / PROFILES / profile.file_name, profile.to_bytes())


def stored_profile(folder: Path, provider: str, model: str) -> Profile | None:
    path = folder / PROFILES / file_name(provider, model)
    return _read_profile(path) if path.exists() else None


def profile_of(folder: Path, provider: str, model: str, rates: Rates | None = None) -> Profile:
    """Return the stored profile or a new seed, and store it with `rates` if they are given."""
    stored = stored_profile(folder, provider, model)
    profile = stored or seed(provider, model)
    if rates and rates.wire():
        profile = profile.model_copy(update={"price_table": rates.wire()})
    if profile != stored:
        _write_profile(folder, profile)
    return profile


def recompute(profiles: Iterable[Profile], entries: Iterable[Entry]) -> list[Profile]:
    """Return each profile as the last 28 days measure it, and one for each new cloud model."""
    entries = list(entries)
    verdicts = {line.call_id: line.verified for line in entries if isinstance(line, Judgement)}
    last = max((line.ts for line in entries), default=None)
    attempts: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for line in (call for call in attempts_of(entries) if call.tier == "cloud"):
        recent = attempts[line.provider, line.model]
        if last and last - line.ts < MEMORY:
            recent.append(line)
    known = {(profile.provider, profile.model): profile for profile in profiles}
    return [
        _measured(known.get(key) or seed(*key), attempts[key], verdicts)
        for key in sorted(known.keys() | attempts.keys())
    ]


def update_profiles(folder: Path, entries: Iterable[Entry]) -> list[Profile]:
    """Recompute the stored profiles, store them and return them."""
    profiles = recompute(read_profiles(folder), entries)
    for profile in profiles:
        _write_profile(folder, profile)
    return profiles


def _proven(sessions: list[list[bool]]) -> bool:
    """Return whether the Wilson bound reaches the floor: a strength is never taken back."""
    rate = sum(map(sum, sessions)) / sum(map(len, sessions))
    return wilson(rate, effective_count(sessions))[0] >= FLOOR


def _measured(profile: Profile, attempts: list[Call], verdicts: dict[str, bool]) -> Profile:
    judged: dict[str, list[bool]] = defaultdict(list)
    sessions: dict[str, dict[object, list[bool]]] = defaultdict(lambda: defaultdict(list))
    costs: dict[str, list[Decimal | None]] = defaultdict(list)
    for line in attempts:
        verdict = verdicts.get(line.call_id or "")
        if verdict is not None:
            judged[line.task_type].append(verdict)
            session = line.session_id or line.run_id or line.turn_id or line.call_id
            sessions[line.task_type][session].append(verdict)
        # A call that brought no reply is part of a success's price. An unjudged reply is not.
        if verdict is not None or line.status != "ok":
            costs[line.task_type].append(line.cost_usd)
    enough = {kind: passes for kind, passes in sorted(judged.items()) if len(passes) >= MIN_JUDGED}
    acceptance = {kind: sum(passes) / len(passes) for kind, passes in enough.items()}
    task_types = enough.keys() & get_args(TaskType)
    proven = {kind for kind in task_types if _proven([*sessions[kind].values()])}
    measured = {
        "strengths": tuple(sorted({*profile.strengths, *proven})),
        "acceptance_rate": acceptance,
        "avg_cost_per_verified_success": {
            kind: per_unit(exact_sum(filter(None, costs[kind])), sum(passes))
            for kind, passes in enough.items()
            if any(passes) and None not in costs[kind]
        },
        "judged": {kind: len(passes) for kind, passes in sorted(judged.items())},
    }
    return profile.model_copy(update=measured)


def unfit(profile: Profile, task_type: str, tokens: int, floor: float) -> str | None:
    """Return why a model can't take a call of this many tokens, or None if it can."""
    if task_type not in profile.strengths:
        return f"does not have `{task_type}` among its strengths"
    if profile.ctx_limit and tokens > profile.ctx_limit:
        return f"holds {profile.ctx_limit:,} tokens, and the call needs about {tokens:,}"
    if (rate := profile.acceptance_rate.get(task_type)) is not None and rate < floor:
        return f"has an acceptance of {rate:.0%} for `{task_type}`, below the floor of {floor:.0%}"
    return None


def ranked(
    profiles: Iterable[Profile], task_type: str, tokens_in: int, tokens_out: int
) -> list[Profile]:
    """Return them cheapest first, then by cost per verified success. What is unknown is last."""
    unknown = Decimal("Infinity")

    def order(profile: Profile) -> tuple[Decimal, Decimal, str]:
        rates = profile.rates
        for above, dearer in rates.long_context:
            rates = dearer if tokens_in > above else rates
        price = unknown
        if rates.input is not None and rates.output is not None:
            price = (rates.input * tokens_in + rates.output * tokens_out) / 10**6 + rates.per_call
        per_success = profile.avg_cost_per_verified_success.get(task_type, unknown)
        return price, per_success, profile.file_name

    return sorted(profiles, key=order)
