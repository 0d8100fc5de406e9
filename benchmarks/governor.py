"""What governing adds to a call, with a ledger of synthetic calls that each have their own turn.

python benchmarks/governor.py [ENTRIES]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ruhroh_assets.economy import Governor
from ruhroh_assets.economy.attempts import Attempt, Outcome
from ruhroh_assets.economy.entries import LEDGER, Call, Reservation, line_of
from ruhroh_assets.technical.usage_shapes import Tokens

CALLS = 500
CAPS = {"daily_usd": 10**6, "weekly_usd": 10**6, "turn_usd": 1, "session_usd": 10**6}
PRICES = {"m": {"in": 2, "out": 10}}
ATTEMPT = Attempt(provider="openai", model="m", max_input_tokens=20_000, max_output_tokens=500)
REPLY = {"model": "m", "choices": [], "usage": {"prompt_tokens": 4_000, "completion_tokens": 200}}


def fill(folder: Path, entries: int) -> None:
    with (folder / LEDGER).open("wb") as file:
        for n in range(entries // 2):
            facts = {"provider": "openai", "model": "m", "tier": "cloud", "task_type": "act"}
            facts |= {"call_id": f"{n:032}", "turn_id": f"{n:032}", "session_id": f"{n // 20:032}"}
            facts |= {"ts": datetime.now(UTC) - timedelta(minutes=entries // 2 - n)}
            file.write(line_of(Reservation(**facts, estimate_usd="0.045")))
            file.write(line_of(Call(**facts, estimate_usd="0.045", cost_usd="0.01")))


def govern(governor: Governor) -> None:
    with governor.turn():
        governor.settle(governor.reserve(ATTEMPT), Outcome(tokens=Tokens(4_000, output_tokens=200)))


def report(name: str, work, times: int = 1) -> None:
    wall, cpu = [], time.process_time()
    for _ in range(times):
        started = time.perf_counter()
        work()
        wall.append((time.perf_counter() - started) * 1000)
    cpu = (time.process_time() - cpu) * 1000 / times
    p95 = f"{statistics.quantiles(wall, n=20)[-1]:.1f}" if times > 1 else ""
    print(f"| {name} | {cpu:,.1f} | {statistics.median(wall):,.1f} | {p95} |", flush=True)


def through_the_sdk(governor: Governor) -> None:
    """The transport answers in this process, so that no network is timed."""
    import httpx2
    import openai

    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=json.dumps(REPLY)))
    http = httpx2.Client(transport=transport)
    plain = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)
    request = {"model": "m", "messages": [{"role": "user", "content": "word " * 4_000}]}
    for name, client in (("plain", plain), ("wrapped", governor.wrap(plain))):

        def ask(client=client) -> None:
            with governor.turn():
                client.chat.completions.create(**request, max_tokens=500)

        ask()
        report(f"A 20 kB request through a {name} client", ask, CALLS)


def main(entries: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        fill(folder := Path(name), entries)
        governor = Governor(folder, prices=PRICES, **CAPS)
        print("| Work | CPU ms, mean | Wall ms, median | Wall ms, p95 |\n|---|---|---|---|")
        report(f"Rebuilding the checkpoint from {entries:,} entries", governor.spending)
        report("Reserving and settling a call", lambda: govern(governor), CALLS)
        subprocess.run([sys.executable, __file__, "--fresh", name], check=True)
        through_the_sdk(governor)
        assert governor.spending()["session"].spent * 100 == 2 * CALLS + 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--fresh"]:
        fresh = Governor(sys.argv[2], prices=PRICES, **CAPS)
        report("The first call of a new process", lambda: govern(fresh))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
