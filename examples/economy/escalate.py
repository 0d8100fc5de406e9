"""Two local failures, one escalation, a verified result and its ledger entry. All synthetic."""

import sys
import tempfile
from pathlib import Path

from openai import OpenAI
from synthetic_server import serve

from ruhroh_assets.economy import Commands, Economy, Governor, LocalProvider, OpenAIProvider, Task

url, folder = serve(), Path(tempfile.mkdtemp(prefix="economy-"))
cart = folder / "cart.py"
cart.write_text("def discounted(price, percent):\n    raise NotImplementedError\n")

governor = Governor(folder / ".aide", turn_usd="0.25", prices={"large": {"in": 2, "out": 10}})
economy = Economy(
    governor,
    local=(LocalProvider(governor, url), "small"),
    cloud=[(OpenAIProvider(governor, OpenAI(base_url=url, api_key="none")), "large")],
    workspace=folder,
)
check = "import cart; got = cart.discounted(200, 10); assert got == 180, got"
tests = Commands([sys.executable, "-B", "-c", check], apply=cart.write_text, cwd=folder)

task = Task("Finish `discounted`. Reply with all of cart.py.", delegated=["cart.py"])
result = economy.run(task, tests)

print(f"{result.text}verified: {result.verified}  [{result.badge}]\n")
for entry in governor.entries():
    if entry.kind == "call":
        print(entry.tier, entry.model, entry.trigger, entry.cost_usd or "no price", sep=" | ")
print(f"\nThe ledger and the brief that was sent are in {governor.folder}")
