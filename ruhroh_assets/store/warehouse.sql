-- The views that analysts use. docs/report.md lists them.
--
-- warehouse.py first makes a view in the schema `stored` for each kind of file, with `window_id`.
-- A table has its own columns there, and a JSON document the one column `content`.

CREATE VIEW windows AS
SELECT
    window_id,
    (content ->> 'starts_at')::TIMESTAMPTZ AS starts_at,
    (content ->> 'ends_at')::TIMESTAMPTZ AS ends_at,
    content ->> 'baseline' AS baseline,
    (content -> 'held_by')::VARCHAR[] AS held_by,
    (content -> 'not_computed')::VARCHAR[] AS not_computed
FROM stored.listings;
COMMENT ON VIEW windows IS
    'One row per window that has run. held_by has its failed errors, and not_computed the assets that have no rows in the other views.';

CREATE VIEW artifacts AS
SELECT window_id, unnest(from_json(
    content -> 'artifacts', '[{"asset": "VARCHAR", "path": "VARCHAR", "sha256": "VARCHAR"}]'
), recursive := true)
FROM stored.listings;
COMMENT ON VIEW artifacts IS 'One row per current artifact, with its path in evidence/<window>/ and its hash.';

CREATE VIEW checks AS
SELECT window_id, unnest(from_json(content -> 'checks', '[{
    "asset": "VARCHAR", "name": "VARCHAR", "passed": "BOOLEAN", "message": "VARCHAR",
    "accepted_by": "VARCHAR"
}]'), recursive := true)
FROM stored.listings;
COMMENT ON VIEW checks IS 'One row per check of an asset. accepted_by names a review that accepts a warning.';

CREATE VIEW targets AS
WITH entries AS (
    SELECT window_id, unnest(from_json(content -> 'targets', '[{
        "target": "VARCHAR", "runs": "BIGINT", "accepted": "BIGINT", "excluded": "BIGINT",
        "tokens": "BIGINT", "token_coverage": "VARCHAR", "tokens_per_accepted": "DOUBLE",
        "currency": "VARCHAR", "cost_view": "VARCHAR",
        "views": "MAP(VARCHAR, MAP(VARCHAR, VARCHAR))", "paid": "MAP(VARCHAR, VARCHAR)",
        "full_cost": "MAP(VARCHAR, VARCHAR)", "cost_range": "MAP(VARCHAR, VARCHAR)"
    }]'), recursive := true)
    FROM stored.listings
)
SELECT
    window_id, target, runs, accepted, excluded, tokens, token_coverage, tokens_per_accepted,
    currency,
    views['billed']['total']::DECIMAL(38, 24) AS billed_total,
    views['billed']['coverage'] AS billed_coverage,
    views['billed']['per_accepted']::DECIMAL(38, 24) AS billed_per_accepted,
    views['billed']['withheld'] AS billed_withheld,
    views['reported']['total']::DECIMAL(38, 24) AS reported_total,
    views['reported']['coverage'] AS reported_coverage,
    views['reported']['per_accepted']::DECIMAL(38, 24) AS reported_per_accepted,
    views['reported']['withheld'] AS reported_withheld,
    views['declared']['total']::DECIMAL(38, 24) AS declared_total,
    views['declared']['coverage'] AS declared_coverage,
    views['declared']['per_accepted']::DECIMAL(38, 24) AS declared_per_accepted,
    views['declared']['withheld'] AS declared_withheld,
    views['estimated']['total']::DECIMAL(38, 24) AS estimated_total,
    views['estimated']['coverage'] AS estimated_coverage,
    views['estimated']['per_accepted']::DECIMAL(38, 24) AS estimated_per_accepted,
    views['estimated']['withheld'] AS estimated_withheld,
    paid['total']::DECIMAL(38, 24) AS paid_total,
    paid['per_accepted']::DECIMAL(38, 24) AS paid_per_accepted,
    cost_view,
    full_cost['view'] AS full_view, full_cost['basis'] AS full_basis,
    full_cost['per_accepted']::DECIMAL(38, 24) AS full_per_accepted,
    full_cost['agent']::DECIMAL(38, 24) AS full_agent,
    full_cost['human']::DECIMAL(38, 24) AS full_human,
    full_cost['lower']::DECIMAL(38, 24) AS full_lower,
    full_cost['upper']::DECIMAL(38, 24) AS full_upper,
    full_cost['withheld'] AS full_withheld,
    cost_range['view'] AS range_view, cost_range['missing']::BIGINT AS range_missing,
    cost_range['lower']::DECIMAL(38, 24) AS range_lower,
    cost_range['upper']::DECIMAL(38, 24) AS range_upper
FROM entries;
COMMENT ON VIEW targets IS
    'One row per target and currency, with cost in each view. A withheld cost per accepted outcome is NULL, and *_withheld says why. A total with partial coverage is a lower bound, and with unknown it may be too high. billed_* is before credits and tax, and paid_* after them. Of agent logs, talk without edits is left out: change_costs has it.';

CREATE VIEW results AS
SELECT
    window_id, target, runs, accepted, accepted / nullif(runs, 0) AS pass_rate, currency, cost_view,
    coalesce(
        billed_per_accepted, reported_per_accepted, declared_per_accepted, estimated_per_accepted
    )::DOUBLE AS cost,
    CASE WHEN cost_view IS NULL THEN coalesce(
        nullif(estimated_withheld, 'no estimated cost'), nullif(reported_withheld, 'no reported cost'),
        nullif(billed_withheld, 'no billed cost'), nullif(declared_withheld, 'no declared cost'), 'no cost'
    ) END AS cost_withheld,
    range_view, range_lower::DOUBLE AS range_lower, range_upper::DOUBLE AS range_upper,
    full_view, full_per_accepted::DOUBLE AS full_cost,
    full_lower::DOUBLE AS full_lower, full_upper::DOUBLE AS full_upper, tokens_per_accepted
FROM targets;
COMMENT ON VIEW results IS
    'The main figures of targets as doubles, for plots. cost is per accepted outcome, in the strongest view that has one. A target without one keeps its row. Of agent logs, talk without edits is left out: change_costs has it.';

CREATE VIEW recommendations AS
WITH entries AS (
    SELECT window_id, unnest(from_json(content -> 'recommendations', '[{
        "benchmark": "VARCHAR", "is_main": "BOOLEAN", "target": "VARCHAR",
        "failure_cost_from": "VARCHAR", "failure_cost_to": "VARCHAR", "cost_view": "VARCHAR",
        "currency": "VARCHAR", "chosen": "BOOLEAN", "clear": "BOOLEAN",
        "status": "VARCHAR", "ever_clear": "BOOLEAN"
    }]'), recursive := true)
    FROM stored.listings
)
SELECT * REPLACE (
    failure_cost_from::DECIMAL(38, 24) AS failure_cost_from,
    failure_cost_to::DECIMAL(38, 24) AS failure_cost_to
)
FROM entries;
COMMENT ON VIEW recommendations IS
    'One row per benchmark and range of the cost of a failure, with the target to use. chosen marks the one for costs.per_failure, and clear says whether its lead is. status is only_one where it has no rival.';

CREATE VIEW runs AS
SELECT
    window_id, run_id, target, scenario, task,
    coalesce(status = 'passed' AND score = 1, false) AS accepted,
    run.* EXCLUDE (window_id, run_id, target, scenario, task) REPLACE (cost::DECIMAL(38, 24) AS cost),
    cost AS cost_text
FROM stored.runs AS run;
COMMENT ON VIEW runs IS
    'One row per run of the cohort, failed ones too. cost is the run''s own figure, of the kind in cost_basis. NULL is not recorded, and never zero.';

CREATE VIEW spans AS
SELECT
    window_id, run_id, trace_id, span_id,
    span.* EXCLUDE (window_id, run_id, trace_id, span_id) REPLACE (cost::DECIMAL(38, 24) AS cost),
    cost AS cost_text
FROM stored.spans AS span;
COMMENT ON VIEW spans IS
    'One row per step of a trace, or logged call. A paid call has the kind inference. Its usage is part of its run''s, so don''t add the two.';

CREATE VIEW interventions AS
SELECT
    window_id, event.kind, event.started_at, event.ended_at, event.minutes,
    coalesce(event.started_at >= ends_at, false) AS after_window,
    run.run_id, coalesce(run.target, named.target) AS target, event.file
FROM stored.interventions AS event
JOIN windows USING (window_id)
LEFT JOIN (SELECT window_id, sha256(run_id) AS run_hash, run_id, target FROM runs) AS run
    USING (window_id, run_hash)
LEFT JOIN (
    SELECT window_id, unnest(from_json(content -> 'target_hashes',
        '[{"target_hash": "VARCHAR", "target": "VARCHAR"}]'), recursive := true)
    FROM stored.listings
) AS named USING (window_id, target_hash);
COMMENT ON VIEW interventions IS
    'One row per event of human work. One in the rework period has after_window, and may be in the next window too. run_id and target are NULL unless the window has that run or target.';

CREATE VIEW billed_amounts AS
SELECT
    window_id, bill, target, run_id, kind, match_class, currency,
    amount::DECIMAL(38, 24) AS amount, amount AS amount_text
FROM stored.shares;
COMMENT ON VIEW billed_amounts IS
    'What each bill comes to for each run, target or nobody, by kind of charge. The rows add up to the bills, other traffic included. Never add across currencies.';

CREATE VIEW declared_fees AS
SELECT
    window_id, subscription, period_start::DATE AS period_start, line, target, run_id, provisional,
    currency, amount::DECIMAL(38, 24) AS amount, amount AS amount_text
FROM stored.fee_shares;
COMMENT ON VIEW declared_fees IS
    'What each subscription''s declared fee comes to for each run, or for nobody. A period''s rows add up to its fee over windows that divide it. These are not billed amounts.';

CREATE VIEW subscriptions AS
SELECT
    window_id, key AS subscription, value ->> 'currency' AS currency,
    (value ->> 'provisional')::BOOLEAN AS provisional,
    (value ->> 'seats')::BIGINT AS seats, (value ->> 'unused_seats')::BIGINT AS unused_seats,
    (value ->> 'accepted')::BIGINT AS accepted,
    (value -> '$.declared.totals' ->> currency)::DECIMAL(38, 24) AS declared_total,
    (value ->> '$.list_price.totals.USD')::DECIMAL(38, 24) AS list_price_usd,
    value ->> '$.list_price.coverage' AS list_price_coverage,
    value ->> 'cheaper' AS cheaper, value ->> 'withheld' AS cheaper_withheld
FROM stored.subscriptions
CROSS JOIN json_each(content -> 'subscriptions');
COMMENT ON VIEW subscriptions IS
    'One row per subscription: the window''s part of its declared fee, without periods before or after all usage, beside the same usage at list prices. unused_seats is NULL if unknown.';

CREATE VIEW pairs AS
WITH scopes AS (
    SELECT window_id, NULL AS scenario, content -> 'pairs' AS pairs FROM stored.comparisons
    UNION ALL
    SELECT window_id, key, value -> 'pairs' FROM stored.comparisons, json_each(content -> 'scenarios')
), entries AS (
    SELECT window_id, scenario, unnest(from_json(pairs, '[{
        "a": "VARCHAR", "b": "VARCHAR", "metric": "VARCHAR", "view": "VARCHAR",
        "estimate": "DOUBLE", "lower": "DOUBLE", "upper": "DOUBLE", "sharedTasks": "BIGINT",
        "adjustedPValue": "DOUBLE", "verdict": "VARCHAR"
    }]'), recursive := true)
    FROM scopes
)
SELECT
    window_id, scenario, a, b, metric, "view" AS cost_view, estimate, lower, upper,
    sharedTasks AS shared_tasks, adjustedPValue AS adjusted_p_value, verdict
FROM entries;
COMMENT ON VIEW pairs IS
    'One row per pair of targets and metric, on their shared tasks: b - a for the pass rate, else b / a, with a 95% interval. scenario is NULL for the whole window.';

CREATE VIEW drift AS
SELECT
    window_id, content ->> '$.baselineRef.window' AS baseline, target.key AS target,
    (target.value -> '$.report.classifications')::VARCHAR[] AS classifications,
    target.value ->> 'design' AS design, measure.key AS metric,
    (measure.value ->> 'baseline')::DOUBLE AS baseline_value,
    (measure.value ->> 'current')::DOUBLE AS current_value,
    (measure.value ->> 'estimate')::DOUBLE AS estimate,
    (measure.value ->> '$.ci95.lower')::DOUBLE AS lower,
    (measure.value ->> '$.ci95.upper')::DOUBLE AS upper,
    measure.value ->> '$.withheld.reason' AS withheld
FROM stored.drift
CROSS JOIN json_each(content -> 'targets') AS target
LEFT JOIN json_each(target.value -> 'measurements') AS measure ON true;
COMMENT ON VIEW drift IS
    'One row per target and metric, against the baseline: a difference for quality, else a ratio, with a 95% interval. classifications are the target''s.';

CREATE VIEW rebound AS
SELECT
    window_id, content ->> 'overall_disposition' AS overall_disposition,
    key AS resource, value ->> 'disposition' AS disposition, value ->> 'reason' AS reason,
    (content -> 'rebound_fraction' ->> key)::DOUBLE AS rebound_fraction,
    (value ->> '$.per_unit.baseline')::DECIMAL(38, 24) AS baseline_per_run,
    (value ->> '$.per_unit.observed')::DECIMAL(38, 24) AS observed_per_run,
    (value ->> '$.total.baseline')::DECIMAL(38, 24) AS baseline_total,
    (value ->> '$.total.observed')::DECIMAL(38, 24) AS observed_total,
    CASE WHEN key = 'dollars' THEN content ->> '$.total_cost.view' END AS cost_view,
    CASE WHEN cost_view IS NOT NULL THEN content ->> '$.total_cost.currency' END AS currency
FROM stored.rebound
CROSS JOIN json_each(content -> 'resources');
COMMENT ON VIEW rebound IS
    'One row per resource, against the baseline. baseline_total is scaled to the length of the window.';

CREATE VIEW change_costs AS
SELECT
    window_id, key AS currency, content ->> '$.changes.view' AS cost_view,
    (value ->> '$')::DECIMAL(38, 24) AS per_accepted_change
FROM stored.listings
CROSS JOIN json_each(content -> '$.changes.per_accepted');
COMMENT ON VIEW change_costs IS
    'One row per window of agent logs whose cost per accepted change is complete. As in the report, it includes talk without edits, which targets and results leave out.';

CREATE VIEW change_links AS
SELECT window_id, session_id, commit_sha, method, change_id, lines FROM stored.change_links;
COMMENT ON VIEW change_links IS
    'One row per agent session and commit that it worked on, in the window where the work began. change_id is the run_id of a decided change.';
