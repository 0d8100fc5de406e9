"""OpenAI, Anthropic and local OpenAI-compatible servers, as the cascade calls them."""

import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from ruhroh_assets.core.contract import Json
from ruhroh_assets.economy.attempts import CallFailed, Outcome, Refused, Reply, Request
from ruhroh_assets.economy.entries import Call, Tier
from ruhroh_assets.economy.governor import Governor
from ruhroh_assets.economy.sdk.gate import Briefed, briefed, never_left
from ruhroh_assets.economy.sdk.replies import json_object, outcome_of
from ruhroh_assets.economy.sdk.requests import attempt_of
from ruhroh_assets.technical.usage_shapes import Shape, value_at

_CHAT = "/v1/chat/completions"
_UNBILLED: Json = {"error": "not run"}  # stands for a result that a batch doesn't charge for
_IDS_PER_LINE = 10_000  # those of a whole batch may not fit in a line of the ledger


def _sdk(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise ImportError(f"This needs {name}: pip install 'ruhroh-assets[economy]'") from None


class _Provider(ABC):
    tier: Tier = "cloud"
    _shape: ClassVar[Shape] = "openai_chat"

    def __init__(self, governor: Governor, client: Any, name: str, error: type[Exception]) -> None:
        if type(client).__name__.startswith("Async"):
            raise TypeError("A provider takes a synchronous client. Give an async one to `wrap`.")
        self.name, self._governor, self._error = name, governor, error
        self._client = governor.wrap(client, provider=name, tier=self.tier)
        self._plain = client.with_options(max_retries=0)

    def send(self, request: Request) -> Reply:
        """Make one governed attempt. It raises `Refused` or `CallFailed`."""
        with briefed(request) as sent:
            try:
                content = self._post(self._body(request))
            except Refused:
                raise
            except self._error as error:
                if not sent.call:
                    raise
                raise self._failure(sent.call) from error
        assert sent.call
        if isinstance(reply := self._reply(sent.call, json_object(content)), CallFailed):
            raise reply
        return reply

    def _reply(self, call: Call, reply: Json) -> Reply | CallFailed:
        if call.status != "ok" or not call.call_id:
            return self._failure(call)
        return Reply(
            text=self._text(reply),
            call_id=call.call_id,
            provider=call.provider,
            model=call.model,
            tier=call.tier,
            usage=call.usage,
            cost_usd=call.cost_usd,
        )

    def _failure(self, call: Call) -> CallFailed:
        """Return the error, without the provider's words, which may quote a key or the prompt."""
        how = "timed out" if call.status == "timeout" else "failed"
        status = f" with HTTP {call.http_status}" if (call.http_status or 0) >= 300 else ""
        return CallFailed(f"The call to {self.name} {call.model} {how}{status}.")

    def _messages(self, request: Request) -> list[Json]:
        parts = ("system", request.prefix), ("user", request.tail)
        return [{"role": role, "content": text} for role, text in parts if text]

    def _post(self, body: Json) -> bytes:
        return bytes(self._client.chat.completions.with_raw_response.create(**body).content)

    def _text(self, reply: Json) -> str:
        text = value_at(reply, "choices.0.message.content")
        return text if isinstance(text, str) else ""

    @abstractmethod
    def _body(self, request: Request) -> Json: ...


class _Batching(_Provider):
    def submit(self, requests: Sequence[Request]) -> str:
        """Send a batch, and return its id for `collect`. All of it is reserved, or none."""
        if not requests:
            raise ValueError("A batch needs at least one request.")
        bodies = [self._body(request) for request in requests]
        attempts = []
        for request, body in zip(requests, bodies, strict=True):
            attempt = attempt_of(self._shape, body, json.dumps(body).encode(), self.name)
            attempts.append(replace(Briefed(request).label(attempt), price_tier="batch"))
        reserved = self._governor.reserve_all(attempts)
        call_ids = [reservation.call_id for reservation in reserved]
        try:
            batch_id = self._submit(dict(zip(call_ids, bodies, strict=True)))
        except self._error as error:
            status = getattr(error, "status_code", None)
            billed = False if never_left(error.__cause__) else None
            failed = Outcome(status="error", http_status=status, billed=billed)
            calls = [self._governor.settle(reservation, failed) for reservation in reserved]
            raise self._failure(calls[0]) from error
        for start in range(0, len(call_ids), _IDS_PER_LINE):
            some = " ".join(call_ids[start : start + _IDS_PER_LINE])
            self._governor.note("batch", {"batchId": batch_id, "callIds": some})
        return batch_id

    def collect(self, batch_id: str) -> list[Reply | CallFailed] | None:
        """Return the replies in the order of `submit`, or None while the batch runs.

        Any process that shares the ledger may ask, and ask again.
        """
        if not (reserved := self._governor.batch(batch_id)):
            raise ValueError(f"This ledger has no batch {batch_id}. Give an id from `submit`.")
        try:
            if (results := self._results(batch_id)) is None:
                return None
        except self._error as error:
            raise CallFailed(f"The batch {batch_id} could not be fetched. Try again.") from error
        replies = [results.get(reservation.call_id) or {} for reservation in reserved]
        outcomes = (
            Outcome(status="error", billed=False)
            if reply is _UNBILLED
            else outcome_of(self._shape, reply, self.name)
            for reply in replies
        )
        return list(map(self._reply, map(self._governor.settle, reserved, outcomes), replies))

    @abstractmethod
    def _submit(self, bodies: dict[str, Json]) -> str: ...

    @abstractmethod
    def _results(self, batch_id: str) -> dict[str, Json | None] | None: ...


class OpenAIProvider(_Batching):
    """Sends to Chat Completions. Without a client, it makes one from `OPENAI_API_KEY`."""

    def __init__(self, governor: Governor, client: Any = None, *, name: str = "openai") -> None:
        sdk = _sdk("openai")
        super().__init__(governor, client or sdk.OpenAI(), name, sdk.OpenAIError)

    def _body(self, request: Request) -> Json:
        return {
            "model": request.model,
            "messages": self._messages(request),
            "max_completion_tokens": request.max_output_tokens,
            "prompt_cache_key": request.cache_key,
        }

    def _submit(self, bodies: dict[str, Json]) -> str:
        lines = (
            json.dumps({"custom_id": call_id, "method": "POST", "url": _CHAT, "body": body}) + "\n"
            for call_id, body in bodies.items()
        )
        upload = "batch.jsonl", "".join(lines).encode()
        file = self._plain.files.create(file=upload, purpose="batch")
        options = {"input_file_id": file.id, "endpoint": _CHAT, "completion_window": "24h"}
        return str(self._plain.batches.create(**options).id)

    def _results(self, batch_id: str) -> dict[str, Json | None] | None:
        batch = self._plain.batches.retrieve(batch_id)
        if batch.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        file = batch.output_file_id
        lines = self._plain.files.content(file).content.splitlines() if file else []
        found: Iterator[Json] = map(json_object, lines)
        return {line.get("custom_id", ""): value_at(line, "response.body") for line in found}


class AnthropicProvider(_Batching):
    """Sends to Messages. Without a client, it makes one from `ANTHROPIC_API_KEY`."""

    _shape = "anthropic"

    def __init__(
        self,
        governor: Governor,
        client: Any = None,
        *,
        name: str = "anthropic",
        cache_ttl: Literal["5m", "1h"] = "5m",
    ) -> None:
        sdk = _sdk("anthropic")
        super().__init__(governor, client or sdk.Anthropic(), name, sdk.AnthropicError)
        self._cache = {"type": "ephemeral", "ttl": cache_ttl}

    def _body(self, request: Request) -> Json:
        prefix = {"type": "text", "text": request.prefix, "cache_control": self._cache}
        return {
            "model": request.model,
            **({"system": [prefix]} if request.prefix else {}),
            "messages": [{"role": "user", "content": request.tail}],
            "max_tokens": request.max_output_tokens,
        }

    def _post(self, body: Json) -> bytes:
        # Without a stated timeout, the SDK won't send a request with a high output limit.
        raw = self._client.messages.with_raw_response.create(**body, timeout=self._client.timeout)
        return bytes(raw.http_response.content)

    def _text(self, reply: Json) -> str:
        blocks = reply.get("content")
        texts = (value_at(block, "text") for block in blocks) if isinstance(blocks, list) else ()
        return "".join(text for text in texts if isinstance(text, str))

    def _submit(self, bodies: dict[str, Json]) -> str:
        requests = [{"custom_id": call_id, "params": body} for call_id, body in bodies.items()]
        return str(self._plain.messages.batches.create(requests=requests).id)

    def _results(self, batch_id: str) -> dict[str, Json | None] | None:
        batches = self._plain.messages.batches
        if batches.retrieve(batch_id).processing_status != "ended":
            return None
        lines = (line.to_dict(warnings=False) for line in batches.results(batch_id))
        return {
            line["custom_id"]: _UNBILLED
            if value_at(line, "result.type") in ("errored", "canceled", "expired")
            else value_at(line, "result.message")
            for line in lines
        }


class LocalProvider(_Provider):
    """Sends to llama.cpp, Ollama, vLLM or any other Chat Completions server that you run."""

    tier: Tier = "local"

    def __init__(
        self,
        governor: Governor,
        base_url: str,
        *,
        name: str = "local",
        api_key: str = "none",
        timeout: float = 600,
    ) -> None:
        if not base_url.startswith(("http://", "https://")):
            raise ValueError("`base_url` must be your server's, such as http://127.0.0.1:8080/v1.")
        sdk = _sdk("openai")
        # With no key of its own, the SDK would send this server the one in the environment.
        client = sdk.OpenAI(base_url=base_url, api_key=api_key or "none", timeout=timeout)
        super().__init__(governor, client, name, sdk.OpenAIError)

    def _body(self, request: Request) -> Json:
        limit = {"max_tokens": request.max_output_tokens}  # the name that every server knows
        return {"model": request.model, "messages": self._messages(request), **limit}
