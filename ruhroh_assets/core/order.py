"""Ruhroh's two orders for text. Neither depends on the locale."""

_PUNCTUATION = {mark: rank for rank, mark in enumerate(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}


def plain(text: str) -> bytes:
    """Sort key for UTF-16 code unit order, so `R` comes before `a`."""
    return text.encode("utf-16-be", "surrogatepass")


def collated(text: str) -> tuple[list[int], str]:
    """Sort key: case-blind, punctuation before digits before letters, lowercase winning a tie."""
    ranks = [_PUNCTUATION.get(mark, len(_PUNCTUATION) + ord(mark)) for mark in text.lower()]
    return ranks, text.swapcase()
