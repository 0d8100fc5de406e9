"""A governed agent as a connector. It drafts a greeting, and then shortens it."""

import json
import os
import sys

from ruhroh_assets.economy import Governor
from ruhroh_assets.economy.connector import Request, answer

MODEL = os.environ.get("AGENT_MODEL", "gpt-5-mini")
PRICES = json.loads(os.environ.get("AGENT_PRICES", "null"))  # for a model with no list price
request = Request.model_validate_json(sys.stdin.read())
messages = []


def open_governor(cap_usd):
    return Governor("ledger", session_usd=cap_usd, prices=PRICES)


def take_turn(governor, number):
    from openai import OpenAI  # here, so that a refusal doesn't wait for it to load

    url = request.provider_url and f"{request.provider_url}/v1"
    client = governor.wrap(OpenAI(base_url=url or os.environ["OPENAI_BASE_URL"]), task_type="act")
    messages.append({"role": "user", "content": "Say hello." if number == 1 else "Shorter."})
    reply = client.chat.completions.create(model=MODEL, messages=messages, max_completion_tokens=32)
    messages.append({"role": "assistant", "content": reply.choices[0].message.content or ""})
    return number == request.turns and bool(messages[-1]["content"])


for result in answer(request, open_governor, take_turn, task="greeting", target="governed-agent"):
    print(json.dumps(result), flush=True)
