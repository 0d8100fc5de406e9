"""The parts of an Inspect log that are read. A field of type `Any` is never copied as it is."""

import io
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, field_validator

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.eval_logs import fingerprint, logged_tokens, parsed, plain_name
from ruhroh_assets.readers.fields import Dollars, Instant, Name, Part, Tokens
from ruhroh_assets.readers.inspect.archive import Archive
from ruhroh_assets.technical import usage_shapes

# Inspect writes "" for a time that hasn't come.
_Moment = Annotated[Instant | None, BeforeValidator(lambda value: value or None)]
_Count = Annotated[int, Field(ge=0, lt=10**12)]


class Usage(Part):
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    total_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    # The second spelling is that of vitals, the R package.
    cache_read: Tokens | None = Field(
        None, validation_alias=AliasChoices("input_tokens_cache_read", "cache_read_input_tokens")
    )
    cache_write: Tokens | None = Field(
        None,
        validation_alias=AliasChoices("input_tokens_cache_write", "cache_creation_input_tokens"),
    )
    total_cost: Dollars | None = None

    @property
    def tokens(self) -> usage_shapes.Tokens:
        return logged_tokens(
            self.input_tokens,
            self.output_tokens,
            cached_input_tokens=self.cache_read,
            cache_write_tokens=self.cache_write,
            reasoning_tokens=self.reasoning_tokens,
            total_tokens=self.total_tokens,
        )


# R writes an empty object as an empty list.
_ByModel = Annotated[dict[Name, Usage], BeforeValidator(lambda value: value or {})]
_Object = Annotated[Json, BeforeValidator(lambda value: value or {})]


class _Revision(Part):
    commit: Name
    dirty: bool | None = None


class _Scorer(Part):
    name: str
    options: Any = None


class _Dataset(Part):
    sample_ids: list[Any] | None = None


class Spec(Part):
    run_id: Name
    task_id: Name
    created: Instant
    task: Name
    task_version: Any = 0
    task_args: Any = None
    dataset: _Dataset = Field(default_factory=_Dataset)
    sandbox: Any = None
    model: Name
    model_base_url: Any = None
    model_generate_config: _Object = {}
    model_roles: _Object = {}
    config: _Object = {}
    revision: _Revision | None = None
    packages: _Object = {}
    scorers: list[_Scorer] | None = None


class _Plan(Part):
    steps: list[_Object] = []
    config: _Object = {}


class _Results(Part):
    total_samples: _Count | None = None
    early_stopping: Any = None


class _Stats(Part):
    started_at: _Moment = None
    model_usage: _ByModel = {}


class Header(Part):
    status: Literal["started", "success", "cancelled", "error"] = "started"
    eval: Spec
    plan: _Plan = Field(default_factory=_Plan)
    results: _Results | None = None
    stats: _Stats = Field(default_factory=_Stats)

    @property
    def started_at(self) -> datetime:
        return self.stats.started_at or self.eval.created

    @property
    def planned(self) -> int:
        """The samples times the epochs, or 0 where the log doesn't say."""
        if self.results and self.results.total_samples:
            return self.results.total_samples
        epochs = self.eval.config.get("epochs")
        return len(self.eval.dataset.sample_ids or ()) * (epochs if isinstance(epochs, int) else 1)


class _Event(Part):
    event: str = ""
    timestamp: _Moment = None
    type: Any = None
    id: Any = None


class _Score(Part):
    value: Any = None


class _Error(Part):
    message: Any = None


class _Limit(Part):
    type: Any = None


def _fingerprints(events: Any) -> list[tuple[str, str]]:
    """Each model with the `system_fingerprint`s in its logged responses."""
    found = set()
    for event in events if isinstance(events, list) else ():
        mark = usage_shapes.value_at(event, "call.response.system_fingerprint")
        if mark and isinstance(mark, str):
            found.add((str(event.get("model")), plain_name(mark)))
    return sorted(found)


class Sample(Part):
    id: Any
    epoch: _Count
    uuid: Name | None = None
    scores: Annotated[dict[str, _Score], BeforeValidator(lambda value: value or {})] = {}
    model_usage: _ByModel = {}
    started_at: _Moment = None
    completed_at: _Moment = None
    total_time: Annotated[float, Field(ge=0, lt=10**12)] | None = None
    events: list[_Event] = []
    fingerprints: Annotated[
        list[tuple[str, str]], BeforeValidator(_fingerprints), Field(validation_alias="events")
    ] = []
    error: _Error | None = None
    error_retries: list[Part] | None = None
    limit: _Limit | None = None
    invalidation: Part | None = None

    @field_validator("events")
    @classmethod
    def _landmarks(cls, events: list[_Event]) -> list[_Event]:
        """The first event, and those that begin or end a solver: steps, or spans in newer logs."""
        begun = [e.id for e in events if e.event == "span_begin" and e.type == "solver"]
        solvers = (
            event
            for event in events
            if (event.event == "step" and event.type == "solver")
            or (event.event in ("span_begin", "span_end") and event.id in begun)
        )
        return [*events[:1], *solvers]

    @property
    def first_event_at(self) -> datetime | None:
        return self.events[0].timestamp if self.events else None

    @property
    def solving_ms(self) -> float | None:
        """Without set-up and scoring. vitals states no total time, and makes its stamps up."""
        times = [event.timestamp for event in self.events[1:] if event.timestamp]
        if len(times) < 2 or self.total_time is None:
            return None
        return (max(times) - min(times)) / timedelta(milliseconds=1)

    def run_id(self, spec: Spec) -> str:
        """The same in both formats, and in a retry that reuses the sample."""
        if self.uuid:
            return plain_name(self.uuid)
        attempt = self.first_event_at or spec.run_id
        return fingerprint(spec.task_id, spec.model, str(self.id), self.epoch, attempt)[:22]


@dataclass(frozen=True)
class Log:
    file: SourceFile
    header: Header
    samples: dict[str, Sample]  # by place


def read_log(file: SourceFile) -> Log:
    if file.suffix == ".eval":
        archive = Archive(file, io.BytesIO(file.content))
        header, documents = parsed(Header, archive.header(), file, "header"), archive.samples()
    else:
        whole = file.json()
        header, listed = parsed(Header, whole, file), parsed(_Body, whole, file).samples or []
        documents = ((f"sample {number}", item) for number, item in enumerate(listed, 1))
    return Log(file, header, {at: parsed(Sample, item, file, at) for at, item in documents})


class _Body(Part):
    samples: list[Any] | None = None
