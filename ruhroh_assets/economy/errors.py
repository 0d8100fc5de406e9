"""Why a call was not made, or did not succeed."""


class Refused(Exception):
    """This call was not sent. Later ones may be."""

    def __init__(self, rule: str, problem: str, remedy: str) -> None:
        super().__init__(rule, problem, remedy)
        self.rule, self.problem, self.remedy = rule, problem, remedy

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


class CallFailed(Exception):
    """A call was sent and recorded, and brought no reply. The SDK's error is its cause."""
