"""A synthetic workspace, and a long session about it."""

from ruhroh_assets.economy.session import Diagnostic, Outcome, Session, Turn

CART = """\
import math

TAX_RATE = 0.2


def computeDiscount(price, percent):
    return price - percent


class Basket:
    def weight(self):
        return math.fsum(self.parcels)
"""
FAILURE = "E   AssertionError: expected 180, got 190"
INTENT = "Fix the discount, which must be a share of the price."


def workspace(root):
    (root / "src").mkdir(parents=True)
    (root / "src/cart.py").write_text(CART)
    (root / "src/mail.ts").write_text("export function sendNewsletter(to: string) {}\n")
    (root / "private.py").write_text("def discount_price_share():\n    return 'UNDELEGATED'\n")
    return root


def long_session():
    turns = [Turn("system", "RAW-SYSTEM You are an agent with these tool schemas. " * 60)]
    outcomes = [Outcome("lint", True, "RAW-LOG all clean")]
    for attempt in range(10):
        turns += [
            Turn("user", f"RAW-USER it is still wrong after try {attempt}, look again. " * 3),
            Turn("assistant", f"RAW-ATTEMPT {attempt} might round the total first. " * 30),
            Turn("tool", f"RAW-TOOL listing {attempt} of the folder. " * 20, "ls"),
        ]
        outcomes.append(Outcome("pytest", False, f"RAW-DEAD-END {attempt}"))
    noise = [f"tests/test_errors.py::test_{n} PASSED" for n in range(400)]
    log = "\n".join([*noise[:200], FAILURE, *noise[200:], "1 failed, 400 passed"])
    return Session(
        goal=INTENT,
        turns=turns,
        steps=["Reproduce it", "Fix it"],
        current_step=2,
        decisions=["Keep the signature"],
        outcomes=[*outcomes, Outcome("pytest", False, log)],
        diagnostics=[
            Diagnostic("src/cart.py", 7, "percent is not scaled"),
            Diagnostic("private.py", 1, "UNDELEGATED problem"),
        ],
        open_questions=["Is a discount above 100 allowed?"],
    )
