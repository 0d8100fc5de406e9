"""An SDK upgrade that adds a field, a kind of part or a route fails here until it is classified."""

import re
from functools import cache
from pathlib import Path
from typing import Literal, get_args, get_origin

import anthropic
import openai
import pytest
from anthropic.types import message_create_params
from anthropic.types.beta import BetaMessage, BetaUsage
from anthropic.types.beta import message_create_params as beta_message_params
from openai.types import CompletionUsage, CreateEmbeddingResponse, EmbeddingCreateParams
from openai.types.beta import response_create_params as beta_response_params
from openai.types.chat import ChatCompletion, ChatCompletionChunk, completion_create_params
from openai.types.responses import Response, ResponseUsage, response_create_params
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from ruhroh_assets.economy import Refused
from ruhroh_assets.economy.sdk.fields import BODY, IMAGE_FIELDS, KINDS, NESTED
from ruhroh_assets.economy.sdk.requests import paid_shape

REQUESTS = [
    ("openai_chat", completion_create_params.CompletionCreateParamsStreaming),
    ("openai_chat", EmbeddingCreateParams),
    ("openai_responses", response_create_params.ResponseCreateParamsStreaming),
    ("openai_responses", beta_response_params.ResponseCreateParamsStreaming),
    ("anthropic", message_create_params.MessageCreateParamsStreaming),
    ("anthropic", beta_message_params.MessageCreateParamsStreaming),
]
HEADERS = {"betas", "user_profile_id", "workspace_id"}
REVIEWED = Path(__file__).with_name("sdk_reviewed.txt")


@cache
def fields_of(record):
    if is_typeddict(record):
        return get_type_hints(record)
    return {field.alias or name: field.annotation for name, field in record.model_fields.items()}


def records_in(hint):
    if get_origin(hint) is None:
        if is_typeddict(hint) or (isinstance(hint, type) and issubclass(hint, BaseModel)):
            yield hint
    elif get_origin(hint) is not Literal:
        for argument in get_args(hint):
            yield from records_in(argument)


def literals_in(hint):
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [value for argument in get_args(hint) for value in literals_in(argument)]


def unclassified(fields, meanings, seen):
    """Follows the types as far as the governor follows a request."""
    for name, hint in fields.items():
        if name not in meanings:
            yield name
        elif meanings[name] == "plain":
            for record in set(records_in(hint)) - seen:
                seen.add(record)
                inner = fields_of(record)
                kinds = literals_in(inner.get("type"))
                yield from (f"type {kind}" for kind in kinds if kind not in KINDS)
                if not kinds or any(KINDS.get(kind) == "plain" for kind in kinds):
                    yield from unclassified(inner, NESTED, seen)
                elif KINDS.get(kinds[0]) == "image":
                    yield from inner.keys() - IMAGE_FIELDS


@pytest.mark.parametrize(("shape", "request_type"), REQUESTS)
def test_every_field_of_a_request_is_classified(shape, request_type):
    body = {name: hint for name, hint in fields_of(request_type).items() if name not in HEADERS}
    assert sorted(set(unclassified(body, BODY[shape], set()))) == []


def paths_in(record, prefix=""):
    for name, hint in fields_of(record).items():
        inner = [path for each in records_in(hint) for path in paths_in(each, f"{prefix}{name}.")]
        yield from inner or [prefix + name]


def route_lines():
    for sdk in (openai, anthropic):
        for file in (Path(sdk.__file__).parent / "resources").rglob("*.py"):
            pattern = r'_(?:post|put|patch)\(\s*(?:path_template\(\s*)?f?"([^"?]+)'
            for route in re.findall(pattern, file.read_text()):
                path = re.sub(r"\{.*?\}", "*", route if sdk is anthropic else f"/v1{route}")
                try:
                    treatment = "priced" if paid_shape("POST", path) else "free"
                except Refused:
                    treatment = "refused"
                yield f"{sdk.__name__} {treatment} {path}"


def reply_lines():
    replies = ChatCompletion, ChatCompletionChunk, CreateEmbeddingResponse, Response
    for reply in (*replies, anthropic.types.Message, BetaMessage):
        yield from (f"{reply.__name__} {name}" for name in fields_of(reply))
    for usage in (CompletionUsage, ResponseUsage, anthropic.types.Usage, BetaUsage):
        yield from (f"{usage.__name__} {path}" for path in paths_in(usage))
    for item in records_in(fields_of(Response)["output"]):
        yield from (f"Response.output {kind}" for kind in literals_in(fields_of(item)["type"]))


@pytest.mark.parametrize("lines", [route_lines, reply_lines])
def test_every_route_and_field_of_a_reply_was_reviewed(lines):
    found = set(lines())
    assert len(found) > 100
    assert sorted(found - set(REVIEWED.read_text().splitlines())) == []
