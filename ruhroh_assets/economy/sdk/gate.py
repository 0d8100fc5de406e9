"""Wraps an SDK's client, so that each HTTP attempt is reserved before it is sent, and settled."""

import copy
import json
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NoReturn, Protocol, TypeVar, cast

import anyio.to_thread
import httpx2

from ruhroh_assets.economy.attempts import Attempt, Outcome, Refused, Request
from ruhroh_assets.economy.entries import Call, Reservation, Status, Tier
from ruhroh_assets.economy.ledger import is_locked_here
from ruhroh_assets.economy.sdk.replies import EventWatcher, json_object, name_in, outcome_of
from ruhroh_assets.economy.sdk.requests import (
    Conversation,
    Conversations,
    attempt_of,
    check_only_stores,
    paid_shape,
    ungoverned,
)
from ruhroh_assets.prices.price_list import provider_at
from ruhroh_assets.technical.usage_shapes import Shape

Client = TypeVar("Client")

_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}
_HIDE_USAGE = "ruhroh_assets.hide_usage"
_NO_CONNECTION = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.PoolTimeout,
    httpx2.ProxyError,
    httpx2.UnsupportedProtocol,
)


class Accounts(Protocol):
    """What the gate needs of a governor."""

    def reserve(self, attempt: Attempt) -> Reservation: ...

    def settle(self, reserved: Reservation, outcome: Outcome) -> Call: ...

    def note(self, name: str, details: Mapping[str, str] | None = None) -> int: ...


@dataclass
class Briefed:
    """A provider's request on its way through an SDK, and the call that it became."""

    request: Request
    call: Call | None = None

    def label(self, attempt: Attempt) -> Attempt:
        return replace(
            attempt,
            task_type=self.request.task_type,
            trigger=self.request.trigger,
            brief_hash=self.request.brief_hash,
            distillation=self.request.distillation,
            distilled=self.request.distillation is not None,
        )


_briefed: ContextVar[Briefed | None] = ContextVar("briefed", default=None)


@contextmanager
def briefed(request: Request) -> Iterator[Briefed]:
    token = _briefed.set(current := Briefed(request))
    try:
        yield current
    finally:
        _briefed.reset(token)


def never_left(error: BaseException | None) -> bool:
    """Return whether the error comes before any of its request is written."""
    # Other local protocol errors may come in mid-request.
    invalid = isinstance(error, httpx2.LocalProtocolError) and "Illegal header" in str(error)
    return invalid or isinstance(error, _NO_CONNECTION)


def _asking_for_usage(request: httpx2.Request) -> httpx2.Request:
    """Return the request, made to ask for usage if it is a Chat stream, which has none otherwise.

    The caller never sees the added chunk.
    """
    if request.method != "POST" or not request.url.path.endswith("/chat/completions"):
        return request
    body = json.loads(request.read() or "{}")
    options = body.get("stream_options") or {}
    if not body.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
        return request
    del request.headers["content-length"]
    return httpx2.Request(
        request.method,
        request.url,
        headers=request.headers,
        json=body | {"stream_options": options | {"include_usage": True}},
        extensions={**request.extensions, _HIDE_USAGE: True},
    )


@dataclass(frozen=True)
class _Gate:
    """Where each HTTP request of a wrapped client is admitted."""

    governor: Accounts
    conversations: Conversations
    sdk: str
    provider: str | None
    tier: Tier
    task_type: str | None
    refusal: type[Refused]  # one that the SDK lets through as it is

    def admit(self, request: httpx2.Request) -> "_Flight | None":
        """Reserve the request and return its flight, or None if it costs nothing."""
        try:
            shape = paid_shape(request.method, request.url.path)
            if request.method == "POST" and not shape and "/conversations" in request.url.path:
                check_only_stores(json_object(request.read()))
        except Refused as refused:
            if self.tier == "local":
                return None
            raise self.refuse(refused) from None
        if not shape:
            return None
        host = provider_at(f"{request.url.scheme}://{request.url.host}{request.url.path}")
        provider = self.provider or ("local" if self.tier == "local" else host or self.sdk)
        content, embedding = request.read(), request.url.path.endswith("/embeddings")
        body = json_object(content)
        body, reasoning = self.conversations.without_known_reasoning(provider, body)
        attempt = attempt_of(shape, body, content, provider, embedding=embedding)
        attempt = replace(attempt, max_input_tokens=attempt.max_input_tokens + reasoning)
        attempt, earlier = self.conversations.joined(attempt, body)
        attempt = replace(attempt, tier=self.tier, task_type=self.task_type, trigger="direct")
        try:
            return _Flight(self, attempt, shape, earlier, request, streams=bool(body.get("stream")))
        except Refused as refused:
            raise self.refusal(*refused.args) from None

    def refuse(self, refused: Refused) -> Refused:
        self.governor.note("refused", {"rule": refused.rule})
        return self.refusal(*refused.args)


def _status_of(error: httpx2.TransportError) -> Status:
    return "timeout" if isinstance(error, httpx2.TimeoutException) else "error"


class _Flight:
    """A reserved request on its way, which is settled once however it ends."""

    def __init__(
        self,
        gate: _Gate,
        attempt: Attempt,
        shape: Shape,
        earlier: Conversation,
        request: httpx2.Request,
        *,
        streams: bool,
    ) -> None:
        self._briefed = _briefed.get()
        self._attempt = self._briefed.label(attempt) if self._briefed else attempt
        self._governor, self._shape = gate.governor, shape
        self._conversations, self._earlier = gate.conversations, earlier
        self._events = EventWatcher(shape, hide_usage=_HIDE_USAGE in request.extensions)
        self._url, self._streams = request.url, streams
        self._response: httpx2.Response | None = None
        self._settled = False
        self._reserved = gate.governor.reserve(self._attempt)
        self._started = time.monotonic()

    def is_stream(self, response: httpx2.Response) -> bool:
        self._response = response
        kind = response.headers.get("content-type", "").lower()
        # The SDKs read events whatever type the server gives them.
        events = kind.startswith("text/event-stream") or (self._streams and "json" not in kind)
        return response.is_success and events

    def watched(self, response: httpx2.Response) -> httpx2.Response:
        """Return the same response, with its body decoded and passing through here."""
        dropped = ("content-encoding", "content-length")
        return httpx2.Response(
            response.status_code,
            headers=[pair for pair in response.headers.multi_items() if pair[0] not in dropped],
            stream=_Body(self, response),
            request=response.request,
            extensions=response.extensions,
        )

    def land(self, response: httpx2.Response) -> None:
        """Settle a response that was read whole."""
        if not (reply := json_object(response.content)) and response.is_success:
            self.feed(response.content)  # it may be events under another type
            self.feed(None)
        outcome = outcome_of(self._shape, reply, self._attempt.provider)
        self._settle(outcome if response.is_success else replace(outcome, status="error"))

    def feed(self, chunk: bytes | None) -> bytes:
        """Take a stream's next chunk, or None at its end, and return what the caller is to see."""
        passed = self._events.flush() if chunk is None else self._events.feed(chunk)
        if self._events.ended:
            reply, provider = self._events.reply, self._attempt.provider
            self._settle(outcome_of(self._shape, reply, provider, self._events))
        elif chunk is None:
            self.cut_off("error")
        return passed

    def broken(self, error: httpx2.TransportError) -> bytes:
        """Settle a stream that broke, and return the events that the caller is still owed."""
        self.cut_off(_status_of(error))
        return self._events.release()

    def cut_off(self, status: Status) -> None:
        self._settle(self._events.cut_off(status))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TransportError as error:
            # After a redirect, the request that failed is not the one that was reserved.
            if self._response is None and never_left(error) and self._is_about(error):
                self._settle(Outcome(status=_status_of(error), billed=False))
            self.cut_off(_status_of(error))
            raise
        except BaseException as error:
            self.cut_off("error" if isinstance(error, Exception) else "cancelled")
            raise

    def _is_about(self, error: httpx2.TransportError) -> bool:
        try:
            return error.request.url == self._url
        except RuntimeError:  # it names no request
            return False

    def _settle(self, outcome: Outcome) -> None:
        if self._settled:
            return
        self._settled = True
        headers: Any = self._response.headers if self._response else {}
        outcome = replace(
            outcome,
            http_status=self._response.status_code if self._response else None,
            request_id=name_in(headers.get("x-request-id") or headers.get("request-id")),
            duration_ms=round((time.monotonic() - self._started) * 1000),
            unpriced_extra=bool(self._attempt.unbounded) and self._reserved.estimate_usd is None,
        )
        if outcome.response and (reply_id := name_in(outcome.response.body.get("id"))):
            longer = self._earlier.after(self._attempt, outcome.tokens)
            self._conversations.add(self._attempt.provider, reply_id, longer)
        if outcome.response and outcome.tokens:
            reply = outcome.response.body
            self._conversations.add_reasoning(self._attempt.provider, reply, outcome.tokens)
        if is_locked_here():  # the garbage collector closed an abandoned stream in mid-write
            threading.Thread(target=self._governor.settle, args=(self._reserved, outcome)).start()
            return
        call = self._governor.settle(self._reserved, outcome)
        if self._briefed:
            self._briefed.call = call


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, flight: _Flight, response: httpx2.Response) -> None:
        self._flight, self._response = flight, response

    @property
    def elapsed(self) -> timedelta:
        return self._response.elapsed

    def __iter__(self) -> Iterator[bytes]:
        with self._flight.guarded():
            try:
                for chunk in self._response.iter_bytes():
                    yield self._flight.feed(chunk)
            except httpx2.TransportError as error:
                yield self._flight.broken(error)
                raise
            yield self._flight.feed(None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._flight.guarded():
            try:
                async for chunk in self._response.aiter_bytes():
                    yield self._flight.feed(chunk)
            except httpx2.TransportError as error:
                yield self._flight.broken(error)
                raise
            yield self._flight.feed(None)

    def close(self) -> None:
        self._flight.cut_off("cancelled")
        self._response.close()

    async def aclose(self) -> None:
        self._flight.cut_off("cancelled")
        await self._response.aclose()


class _Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Leads back to the gate, for an SDK that goes round `send`, as X.509 sign-in does."""

    def __init__(self, gated: Any) -> None:
        self._gated = gated

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        sent = self._gated.send(request, stream=True, auth=None, follow_redirects=False)
        return cast(httpx2.Response, sent)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        sent = await self._gated.send(request, stream=True, auth=None, follow_redirects=False)
        return cast(httpx2.Response, sent)


class _Gated:
    """Stands for the team's own HTTP client, which keeps its pool, proxy and hooks."""

    def __init__(self, inner: Any, gate: _Gate) -> None:
        settings = {"timeout": inner.timeout, "headers": inner.headers, "trust_env": False}
        cast(Any, super()).__init__(transport=_Transport(self), **settings)
        self._inner, self._gate = inner, gate

    @property
    def is_closed(self) -> bool:
        return bool(self._inner.is_closed)

    def build_request(self, *arguments: Any, **options: Any) -> httpx2.Request:
        return _asking_for_usage(self._inner.build_request(*arguments, **options))


class _GatedSync(_Gated, httpx2.Client):
    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        inner: httpx2.Client = self._inner
        if not (flight := self._gate.admit(request)):
            return inner.send(request, **options)
        options["stream"] = True
        with flight.guarded():
            response = inner.send(request, **options)
            if flight.is_stream(response):
                return flight.watched(response)
            with closing(response):
                response.read()
            flight.land(response)
        return response

    def close(self) -> None:
        self._inner.close()


class _GatedAsync(_Gated, httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        inner: httpx2.AsyncClient = self._inner
        # In a thread, since it may wait for another process or for a person's consent.
        flight = await anyio.to_thread.run_sync(self._gate.admit, request, abandon_on_cancel=True)
        if not flight:
            return await inner.send(request, **options)
        options["stream"] = True
        with flight.guarded():
            response = await inner.send(request, **options)
            if flight.is_stream(response):
                return flight.watched(response)
            async with aclosing(response):
                await response.aread()
            flight.land(response)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()


def _no_socket(gate: _Gate) -> httpx2.URL:
    """Return an address that refuses to be read, since a WebSocket would pass by the gate."""

    class NoSocket(httpx2.URL):
        def __init__(self) -> None:
            pass

        def __getattribute__(self, name: str) -> Any:
            if name == "__class__":
                return NoSocket
            raise gate.refuse(ungoverned("A WebSocket connection"))

    return NoSocket()


def _gated(http: object, gate: _Gate) -> _Gated:
    if isinstance(http, _Gated):
        return http
    if isinstance(http, httpx2.Client):
        return _GatedSync(http, gate)
    if isinstance(http, httpx2.AsyncClient):
        return _GatedAsync(http, gate)
    raise TypeError("The client's `http_client` must be one of httpx2's.")


def _http_client_of(client: Any) -> object:
    """Return the HTTP client that `with_options` hands to a copy. No attribute gives it."""
    found = []

    class Seen(Exception):
        pass

    def note(_: object, *, http_client: object = None, **__: object) -> NoReturn:
        found.append(http_client)
        raise Seen

    probe = copy.copy(client)
    probe.__class__ = type("Probe", (type(client),), {"__init__": note})
    with suppress(Seen):
        type(client).with_options(probe)
    return found[0] if found else None


def _governed_copy(client: Any, http: object, gate: _Gate, options: dict[str, Any]) -> Any:
    """Return a copy whose own copies are governed too, whichever HTTP client they are given."""
    gated = _gated(options.get("http_client") or http, gate)
    # The class stays the SDK's own: it passes some credentials on to no subclass.
    made = type(client).with_options(client, **options | {"http_client": gated})
    made.copy = made.with_options = lambda **more: _governed_copy(made, gated, gate, more)
    if gate.tier == "cloud":
        made.websocket_base_url = _no_socket(gate)
    return made


def governed(
    client: Client,
    governor: Accounts,
    conversations: Conversations,
    *,
    task_type: str | None,
    provider: str | None,
    tier: Tier,
) -> Client:
    """Return a copy of the client whose calls `governor` admits and records."""
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    sdk = next((name for name in packages if name in _ERRORS), None)
    if not sdk or not hasattr(client, "with_options") or not hasattr(client, "base_url"):
        raise TypeError("`wrap` takes a client of openai or anthropic, such as `OpenAI()`.")
    if tier not in ("local", "cloud"):
        raise ValueError("`tier` must be `local` or `cloud`.")
    if isinstance(http := _http_client_of(client), _Gated):
        raise ValueError("This client is governed already, and each call would count twice.")
    # The SDKs report any other exception as a connection error.
    members = {"__module__": Refused.__module__, "__reduce__": lambda self: (Refused, self.args)}
    refusal = type("Refused", (Refused, getattr(sys.modules[sdk], _ERRORS[sdk])), members)
    gate = _Gate(governor, conversations, sdk, provider, tier, task_type, refusal)
    return cast(Client, _governed_copy(client, http, gate, {"max_retries": 0}))
