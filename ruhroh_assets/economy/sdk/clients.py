"""A copy of an SDK's client whose every HTTP request passes the gate.

It relies on one private name of the SDKs, `_client`, so the `economy` extra holds their major
versions.
"""

import sys
from contextlib import aclosing, closing
from typing import Any, TypeVar, cast

import anyio.to_thread
import httpx2

from ruhroh_assets.economy.entries import Tier
from ruhroh_assets.economy.errors import Refused
from ruhroh_assets.economy.governor import Governor
from ruhroh_assets.economy.sdk.gate import Gate, asking_for_usage
from ruhroh_assets.economy.sdk.requests import ungoverned

Client = TypeVar("Client")
_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}


class _Gated:
    """Stands for the team's own HTTP client, which keeps its pool, proxy and hooks."""

    def __init__(self, inner: Any, gate: Gate) -> None:
        self._inner, self._gate = inner, gate

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def build_request(self, *arguments: Any, **options: Any) -> httpx2.Request:
        return asking_for_usage(self._inner.build_request(*arguments, **options))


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
        if not (flight := await anyio.to_thread.run_sync(self._gate.admit, request)):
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


class _NoSocket(httpx2.URL):
    """A WebSocket would pass by the gate, so its address refuses to be read."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @property
    def _uri_reference(self) -> Any:  # type: ignore[override]
        raise self._gate.refuse(ungoverned("A WebSocket connection"))


def _govern(client: Any, gate: Gate) -> None:
    client._client = _gated(client._client, gate)
    if gate.tier == "cloud":
        client.websocket_base_url = _NoSocket(gate)


def _gated(http: Any, gate: Gate) -> _Gated:
    if isinstance(http, _Gated):
        return http
    if isinstance(http, httpx2.Client):
        return _GatedSync(http, gate)
    if isinstance(http, httpx2.AsyncClient):
        return _GatedAsync(http, gate)
    raise TypeError("The client's `http_client` must be one of httpx2's.")


def governed(
    client: Client, governor: Governor, *, task_type: str | None, provider: str | None, tier: Tier
) -> Client:
    base: Any = type(client)
    packages = (kind.__module__.partition(".")[0] for kind in base.__mro__)
    sdk = next((name for name in packages if name in _ERRORS), None)
    if not sdk or not hasattr(client, "with_options") or not hasattr(client, "base_url"):
        raise TypeError("`wrap` takes a client of openai or anthropic, such as `OpenAI()`.")
    if tier not in ("local", "cloud"):
        raise ValueError("`tier` must be `local` or `cloud`.")
    if isinstance(cast(Any, client)._client, _Gated):
        raise ValueError("This client is governed already, and each call would count twice.")
    # The SDKs report any other exception as a connection error.
    members = {"__module__": Refused.__module__, "__reduce__": lambda own: (Refused, own.args)}
    refusal = type("Refused", (Refused, getattr(sys.modules[sdk], _ERRORS[sdk])), members)
    gate = Gate(governor, sdk, provider, tier, task_type, refusal)

    class Governed(base):  # type: ignore[misc]
        """`with_options` builds its copy from the class, so every copy is governed too."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            _govern(self, gate)

    copy = cast(Any, client).with_options(max_retries=0)
    copy.__class__ = Governed
    _govern(copy, gate)
    return cast(Client, copy)
