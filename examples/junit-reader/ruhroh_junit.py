"""Agent evaluations in JUnit XML: a suite is a target, and each of its cases is a run."""

from collections.abc import Iterator
from datetime import datetime
from xml.etree import ElementTree

from ruhroh_assets.readers import Item, LeftOut, Reader, Run, SourceFile, SourceSettings, Unit


class JUnitSettings(SourceSettings):
    cost_property: str = "cost_usd"


class JUnitReader(Reader[JUnitSettings]):
    name = "junit"
    title = "JUnit reports"
    section = "runs"
    settings = JUnitSettings

    def recognise(self, file: SourceFile) -> dict[str, object] | None:
        return {} if file.suffix == ".xml" and b"<testsuite" in file.content else None

    def read(self, unit: Unit, settings: JUnitSettings) -> Iterator[Item]:
        file = unit.main
        try:
            report = ElementTree.fromstring(file.content)
        except ElementTree.ParseError as error:
            place = f"line {error.position[0]}"
            raise file.error(place, "is not valid XML", "Write the report again.") from None
        for suite in report.iter("testsuite"):
            target, started = suite.attrib["name"], suite.attrib["timestamp"]
            at = datetime.fromisoformat(started)
            for number, case in enumerate(suite.findall("testcase")):
                if case.find("skipped") is not None:
                    yield LeftOut("a skipped test", at=at)
                    continue
                passed = case.find("failure") is None and case.find("error") is None
                properties = {item.get("name"): item.get("value") for item in case.iter("property")}
                cost = properties.get(settings.cost_property)
                yield Run(
                    file=file.ref,
                    run_id=f"{target}/{started}/{number}",
                    target=target,
                    scenario=file.source_id,
                    task=case.attrib["name"],
                    started_at=at,
                    status="passed" if passed else "failed",
                    score=float(passed),
                    cost=cost,
                    currency="USD" if cost else None,
                    cost_basis="estimated" if cost else None,
                    cost_coverage="complete" if cost else "unavailable",
                )
