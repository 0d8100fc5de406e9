"""The view of `recommendation`."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from ruhroh_assets.analysis.production.planes import IS_AGENT_WORK, OBSERVED
from ruhroh_assets.analysis.recommendation.choice import ALIKE
from ruhroh_assets.analysis.recommendation.document import (
    Amount,
    Answer,
    Choice,
    Experiment,
    FailureCosts,
    LeftOutCode,
    Recommendation,
    TargetFigures,
)
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, Axis, Chart, Point, Span, TextTable, show_number
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

_MOST_CHOICES = 3  # in one sentence
_LONGEST_CHOICE = 150  # characters of a sentence that names three
_FAR_APART = 10  # times, from which a plain axis would hide the narrow ranges
_SLIGHT = 1.25  # times a break-even
_LEFT_OUT: dict[LeftOutCode, str] = {
    "floor": "quality floor not cleared",
    "no_cost": "no comparable cost",
    "few_runs": "too few runs",
    "not_run": "ran other work",
    "other_tasks": "ran other tasks",
    "not_comparable": "not comparable",
}
_VIEWS = {
    "estimated": "estimated",
    "reported": "as reported",
    "declared": "declared",
    "billed": "billed",
    None: "",
}


def money_of(answer: Answer, amount: str) -> str:
    """Return an amount in the answer's currency."""
    return show_money(Decimal(amount), answer["currency"] or "")


def least_costs(target: TargetFigures) -> tuple[str | None, str | None]:
    """Return the cost per task and per accepted outcome, were any runs without a cost free."""
    if not (missing := target.get("missing")):
        return None, None
    return missing["least_per_task"], missing.get("least_per_accepted_outcome")


def _amount(answer: Answer, amount: Amount | None, least: str | None = None) -> str:
    """Return an amount with any interval or, where some runs lack a cost, its range."""
    if not amount:
        return ""
    value = money_of(answer, amount["value"])
    if least:
        return f"{show_number(least)} to {value}"
    if "lower" in amount:
        return f"{value} ({show_number(amount['lower'])} to {show_number(amount['upper'])})"
    return value


def _span(answer: Answer, span: FailureCosts) -> str:
    """Return `less than 3.00 USD`, `3.00 to 9.00 USD`, `more than 9.00 USD` or `anything`."""
    start, end = Decimal(span["from"]), span["to"]
    if end is None:
        return f"more than {money_of(answer, span['from'])}" if start else "anything"
    opening = f"{show_number(start)} to" if start else "less than"
    return f"{opening} {money_of(answer, end)}"


def _by_failure_cost(answer: Answer) -> str:
    first, *others = answer["by_failure_cost"]
    if not others:
        if "clear_within" not in first:
            return f"{first['target']} leads whatever a failure costs you, but not clearly."
        return f"Use {first['target']}, whatever a failure costs you."
    opening = f"Use {first['target']} while a failure costs you {_span(answer, first)}"
    *middle, last = others
    steps = [f"{step['target']} up to {money_of(answer, step['to'] or '')}" for step in middle]
    said = f"{', '.join([opening, *steps])}, and {last['target']} above that."
    if len(others) < _MOST_CHOICES and not (middle and len(said) > _LONGEST_CHOICE):
        return said
    return (
        f"Use {last['target']} if a failure costs you {_span(answer, last)}. Below that, one of "
        f"{len(others):,} cheaper targets wins."
    )


def _doubtful(answer: Answer) -> list[str]:
    """Return the targets whose missing costs could do more than shift a break-even a little."""
    wide = (
        span["target"]
        for span in answer["unsettled"]
        if span["to"] is None or float(span["to"]) > _SLIGHT * float(span["from"])
    )
    return list(dict.fromkeys(wide))


def _choice(answer: Answer) -> str:
    """Return the answer in a sentence or two."""
    if not answer["by_failure_cost"]:
        return f"No recommendation. {answer['reason']}"
    if answer["status"] == "only_one":
        return f"{answer['reason'].rstrip('.')}, so there is nothing to compare it with."
    if "lead" not in answer:
        doubt = " Missing costs could change this." if _doubtful(answer) else ""
        doubt = " Uncounted human time could change this." if "human_doubt" in answer else doubt
        return _by_failure_cost(answer) + doubt
    target, lead = answer["target"], answer["lead"]
    at = f"at {money_of(answer, answer['per_failure'])} a failure"
    if answer["clear"]:
        return f"Use {target}: {at}, it is clearly the cheapest choice."
    if "human_doubt" in answer:
        return f"{target} leads {at}, but uncounted human time could change this."
    if lead["alike"]:
        rivals = listed(lead["rivals"], 3)
        return f"Use {target}: {at}, {rivals} may be as good, but not over {ALIKE:.0%} cheaper."
    return f"{target} leads {at}, but not clearly: {listed(lead['rivals'], 3)} may cost no more."


def _basis(answer: Answer) -> str:
    human = " with human time" if answer["human_cost"] == "counted" else ""
    return f"{_VIEWS[answer['view']]}{human}"


def _cost_and_rate(answer: Answer, target: TargetFigures) -> str:
    cost = money_of(answer, target["cost_per_task"]["value"])
    if missing := target.get("missing"):
        cost = _amount(answer, target["cost_per_task"], missing["least_per_task"])
    return f"{target['target']} passes {target['pass_rate']['value']:.0%} at {cost} a task"


def _figures(answer: Answer) -> str:
    """Return what the targets of the first sentence cost."""
    names = [choice["target"] for choice in answer["by_failure_cost"]]
    if "lead" in answer:
        names = [answer["target"], answer["lead"]["over"]]
    elif names[_MOST_CHOICES:]:
        names = [names[-1], names[0]]
    targets = {target["target"]: target for target in answer["targets"]}
    said = "; ".join(_cost_and_rate(answer, targets[name]) for name in names)
    return f"{said} ({_basis(answer)}, on {counted(answer['tasks'], 'task')})."


def _experiment(answer: Answer, plan: Experiment) -> str:
    names, cost = listed(plan["targets"], 3), f"about {money_of(answer, plan['cost'])}"
    if plan["kind"] == "missing_costs":
        runs = f"{counted(plan['runs'], 'run')} of {names}"
        return f"To settle it, first find the missing cost of {runs}, or rerun for {cost}."
    what = f"on {counted(plan['count'], 'new task')}"
    if plan["kind"] == "more_trials":
        what = f"{counted(plan['count'], 'more time')} on each task"
    return f"To settle it, run {names} {what}: {counted(plan['runs'], 'run')}, for {cost}."


def _sureness(answer: Answer) -> Iterator[str]:
    """Yield how clear the lead is, and what would settle it."""
    if "human_doubt" in answer:
        yield answer["human_doubt"]
    elif lead := answer.get("lead"):
        saving = _amount(answer, lead["saving"])
        yield f"With failures counted, it saves {saving} a task over {lead['over']}."
        if "experiment" in answer:
            yield _experiment(answer, answer["experiment"])
        elif not (answer["clear"] or lead["alike"]):
            yield "To settle it, run the targets on more tasks. How many can't be told yet."
    elif answer["status"] == "compared":
        choices = answer["by_failure_cost"]
        clear = [
            f"{choice['target']} where a failure costs {_span(answer, choice['clear_within'])}"
            for choice in choices
            if "clear_within" in choice
        ]
        if clear and not choices[1:]:
            span = _clear(answer, choices[0])
            where = "" if span == "anything" else f" where a failure costs {span}"
            yield f"Its lead is clear{where}."
        elif clear and choices[2:]:
            yield (
                f"For {len(clear):,} of the {len(choices):,} choices the lead is clear in part of "
                "its range. Set `costs.per_failure` to get one name."
            )
        elif clear:
            yield f"The lead is clear for {listed(clear)}."
        else:
            yield "No lead is clear yet, so another target may be as good."


def _caveats(answer: Answer) -> Iterator[str]:
    if doubtful := _doubtful(answer):
        yield (
            f"Runs without a cost count as their target's dearest. Were they free, "
            f"{listed(doubtful, 2)} would be the choice more often."
        )
    yield from answer["notes"]
    groups: dict[str, list[str]] = defaultdict(list)
    for entry in answer["left_out"]:
        groups[_LEFT_OUT[entry["code"]]].append(entry["target"])
    if groups:
        said = (
            f"{counted(len(names), 'target') if names[2:] else listed(names)} ({why})"
            for why, names in groups.items()
        )
        yield f"Left out: {'; '.join(said)}."


def _cascade(answer: Answer) -> Iterator[str]:
    if cascade := answer.get("cascade"):
        yield (
            f"If you can detect a failure, try {cascade['first']} and then {cascade['then']}: at "
            f"{money_of(answer, cascade['per_failure'])} a failure, that saves "
            f"{money_of(answer, cascade['saving']['value'])} a task over {cascade['over']} alone."
        )


def _work(answer: Answer) -> str:
    return answer["benchmark"] or "the whole suite"


def sentences(recommendation: Recommendation) -> list[str]:
    """Return the plain answer, with the most important sentence first."""
    if not recommendation.document:
        return []
    main, *others = recommendation.document["benchmarks"]
    said = [f"On {_work(main)}: {_choice(main)}" if main["benchmark"] or others else _choice(main)]
    said += [_figures(main)] if main["by_failure_cost"] else []
    said += [*_sureness(main), *_cascade(main), *_caveats(main)]
    for other in others:
        basis = f" ({_basis(other)})" if other["by_failure_cost"] else ""
        said.append(f"On {_work(other)}{basis}: {_choice(other)}")
    return said


def _title(answer: Answer, several: bool, title: str) -> str:
    return f"{title}, on {_work(answer)}" if answer["benchmark"] or several else title


def _clear(answer: Answer, choice: Choice) -> str:
    return _span(answer, choice["clear_within"]) if "clear_within" in choice else "nowhere yet"


def _tables(answer: Answer, several: bool) -> Iterator[TextTable]:
    def table(title: str, columns: list[str], rows: list[list[str]], note: str = "") -> TextTable:
        return TextTable(_title(answer, several, title), columns, rows, note or None)

    basis = f"Cost is {_basis(answer)}."
    if answer["status"] == "compared":
        rows = [
            [_span(answer, c), c["target"], _clear(answer, c)] for c in answer["by_failure_cost"]
        ]
        rows += [
            [_span(answer, span), f"{span['target']}, if its runs without a cost were free", ""]
            for span in answer["unsettled"]
        ]
        note = f"{basis} A clear lead allows for having picked the best of many."
        yield table("What to use", ["If a failure costs", "Use", "Clear at"], rows, note)
    if taking_part := [target for target in answer["targets"] if target["takes_part"]]:
        columns = ["Target", "Pass rate", "Cost of a task", "Per accepted outcome"]
        if "per_failure" in answer:
            taking_part.sort(key=lambda target: Decimal(target["expected_cost"]))
            columns.append("With failures")
        note = f"{basis} On {counted(answer['tasks'], 'shared task')}, with 95% intervals."
        if any("missing" in target for target in taking_part):
            note += " A range takes runs without a cost as free, and as the target's dearest."
        yield table("Targets compared", columns, [_row(answer, t) for t in taking_part], note)
    if cascade := answer.get("cascade"):
        rows = [
            ["Try", f"{cascade['first']}, then {cascade['then']} if it fails"],
            ["Pass rate", f"{cascade['pass_rate']:.1%}"],
            ["Cost of a task", money_of(answer, cascade["cost_per_task"])],
            ["Cost of a failure", money_of(answer, cascade["per_failure"])],
            [f"Saving a task over {cascade['over']}", _amount(answer, cascade["saving"])],
            ["In the cloud economy", cascade["routing"]],
        ]
        note = (
            f"Chosen on {counted(cascade['chosen_on'], 'task')} and scored on the other "
            f"{cascade['scored_on']:,}. {cascade['assumption']} {basis} The economy needs the "
            "first as a local model, and gives it a second try, which these figures leave out."
        )
        yield table("Two targets in turn", ["Item", "Value"], rows, note)
    if rows := [[e["target"], e["reason"], e["remedy"]] for e in answer["left_out"]]:
        yield table("Left out", ["Target", "Why", "To take part"], rows)


def _row(answer: Answer, target: TargetFigures) -> list[str]:
    rate, (least_per_task, least_each) = target["pass_rate"], least_costs(target)
    row = [
        target["target"],
        f"{rate['value']:.1%} ({rate['lower']:.1%} to {rate['upper']:.1%})",
        _amount(answer, target["cost_per_task"], least_per_task),
        _amount(answer, target.get("cost_per_accepted_outcome"), least_each),
    ]
    if "expected_cost" in target:
        row.append(
            ("≤ " if target.get("missing") else "") + money_of(answer, target["expected_cost"])
        )
    return row


def break_even_chart(answer: Answer) -> Chart | None:
    """Return a bar for each target that is ever the choice, or None if the choice never changes."""
    choices = answer["by_failure_cost"]
    if len(choices) < 2:
        return None
    given = [float(answer["per_failure"])] if "per_failure" in answer else []
    marks = [float(choices[1]["from"]), float(choices[-1]["from"]), *given]
    # The first and the last range have no outer end, so they reach the edges.
    is_log = 0 < _FAR_APART * min(marks) < max(marks)
    start, end = (min(marks) / 3, max(marks) * 3) if is_log else (0, max(marks) * 1.5)
    points = tuple(
        Point(
            choice["target"],
            _span(answer, choice),
            Span(float(choice["to"] or end)),
            "solid" if "clear_within" in choice else "hollow",
            start=max(start, float(choice["from"])),
        )
        for choice in choices
    )
    lines = tuple((cost, "your cost of a failure") for cost in given)
    title = f"Cost of a failure, in {answer['currency']}"
    return Chart(
        _title(answer, False, "Break-even: what to use as a failure costs more"),
        "bars",
        points,
        Axis(title, lines=lines, log=is_log, ends=(start, end)),
        key=(("solid", "clear in some of this range"), ("hollow", "not clear")),
        view=answer["view"],
    )


def view(recommendation: Recommendation, state: WindowState) -> AssetView:
    """Show which target to use, how sure that is, and who was left out."""
    if not recommendation.document:
        if (outcomes := state.get(TechnicalOutcomes)) and len(outcomes.runs.filter(IS_AGENT_WORK)):
            return AssetView(f"None. {OBSERVED} To choose, run the targets on the same tasks.")
        return AssetView("Nothing to recommend: this window has no runs.", idle=True)
    answers = recommendation.document["benchmarks"]
    headline, *lines = sentences(recommendation)
    return AssetView(
        headline,
        [table for answer in answers for table in _tables(answer, len(answers) > 1)],
        len(answers[0]["targets"]),
        lines=lines,
        charts=[*filter(None, map(break_even_chart, answers))],
    )
