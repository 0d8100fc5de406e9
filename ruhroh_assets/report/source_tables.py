"""Tables of what a window is computed from: its sources and its reviews."""

from collections.abc import Iterable, Mapping

from ruhroh_assets.core.words import counted
from ruhroh_assets.report.view import TextTable, words
from ruhroh_assets.sources.intake import Intake
from ruhroh_assets.technical.reviews import Standing, signed


def _reasons(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def _intake_row(intake: Intake) -> list[str]:
    counts = intake.wire()
    return [
        intake.reading.id,
        intake.reading.reader.title,
        f"{counts['files']:,}",
        f"{counts['read']:,}",
        counted(counts["counted"], intake.noun),
        _reasons(counts["deduplicated"]),
        _reasons(counts["left_out"]),
    ]


def intake_table(intakes: Iterable[Intake]) -> TextTable:
    """Return the table of what became of each source's records."""
    columns = ["Source", "Format", "Files", "Read", "Counted", "Deduplicated", "Left out"]
    return TextTable("Sources", columns, list(map(_intake_row, intakes)))


def _review_row(standing: Standing) -> list[str]:
    review, revocation = standing.review, standing.revoked_by
    return [
        str(review.id),
        review.window,
        review.at[:10],
        words(standing.status),
        standing.deed,
        signed(review),
        f"Revoked by {signed(revocation)}" if revocation else standing.warning or "",
    ]


def reviews_table(standings: Iterable[Standing]) -> TextTable:
    """Return the table of where each review stands."""
    columns = ["Id", "Window", "Date", "Status", "What", "Why", "Note"]
    return TextTable("Reviews", columns, list(map(_review_row, standings)))
