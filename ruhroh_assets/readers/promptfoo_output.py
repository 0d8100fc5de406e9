"""The parts of promptfoo's output that are read. A field of type `Any` is only ever hashed."""

from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from ruhroh_assets.readers.eval_logs import logged_tokens
from ruhroh_assets.readers.fields import Dollars, Instant, Name, Part, Tokens
from ruhroh_assets.technical import usage_shapes

_ERROR = 2  # of `failureReason`; 1 is a failed assertion


class _Camel(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class _Details(_Camel):
    reasoning: Tokens | None = None
    cache_read_input_tokens: Tokens | None = None
    cache_creation_input_tokens: Tokens | None = None


class _Usage(_Camel):
    prompt: Tokens | None = None
    completion: Tokens | None = None
    cached: Tokens | None = None  # from promptfoo's cache, not the provider's
    total: Tokens | None = None
    completion_details: _Details | None = None

    @property
    def sides(self) -> int:
        return (self.prompt or 0) + (self.completion or 0)

    @property
    def tokens(self) -> usage_shapes.Tokens:
        details = self.completion_details or _Details()
        return logged_tokens(
            self.prompt,
            self.completion,
            cached_input_tokens=details.cache_read_input_tokens,
            cache_write_tokens=details.cache_creation_input_tokens,
            reasoning_tokens=details.reasoning,
            total_tokens=self.total,
        )


class _Response(_Camel):
    token_usage: _Usage | None = None
    cached: bool | None = None


class Provider(_Camel):
    id: str
    label: str | None = None


class _Test(_Camel):
    description: Any = None
    vars: Any = None
    assertions: Any = Field(None, alias="assert")


class _Grading(_Camel):
    reason: Any = None


class Result(_Camel):
    id: Name | None = None
    provider: Provider
    prompt_id: Any = None
    prompt: Any = None
    test_case: _Test = Field(default_factory=_Test)
    vars: Any = None
    response: _Response | None = None
    success: bool
    failure_reason: int | None = None
    error: Any = None
    grading_result: _Grading | None = None
    cost: Dollars | None = None
    latency_ms: float | None = Field(None, ge=0)

    @property
    def usage(self) -> _Usage:
        return (self.response and self.response.token_usage) or _Usage()

    @property
    def replayed(self) -> bool:
        """Some providers say so only in the usage."""
        marked = self.response and self.response.cached
        return bool(marked or (self.usage.cached and not self.usage.sides))

    @property
    def errored(self) -> bool:
        """`error` also holds the text of a failed assertion."""
        return self.failure_reason == _ERROR or bool(self.error and not self.grading_result)

    @property
    def judged(self) -> bool:
        """promptfoo passes a test that asserts nothing."""
        unchecked = self.grading_result and self.grading_result.reason == "No assertions"
        return not (self.errored or unchecked)


class _TotalUsage(_Usage):
    assertions: _Usage | None = None


class _Stats(_Camel):
    successes: Tokens = 0
    failures: Tokens = 0
    errors: Tokens = 0
    token_usage: _TotalUsage = Field(default_factory=_TotalUsage)


class _Summary(_Camel):
    timestamp: Instant | None = None
    results: list[Result]
    stats: _Stats = Field(default_factory=_Stats)


class _Metadata(_Camel):
    promptfoo_version: Name | None = None


class _Config(_Camel):
    providers: Any = None


class Output(_Camel):
    """What `promptfoo eval --output FILE.json` writes."""

    eval_id: Name | None = None
    results: _Summary
    config: _Config | None = None
    metadata: _Metadata | None = None
