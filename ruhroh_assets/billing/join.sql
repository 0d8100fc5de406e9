-- One result per bill row. The columns of `bill_rows` and `facts` are described in engine.py.
WITH named AS (
    SELECT r.position, f.owner FROM bill_rows r JOIN facts f USING (request_id_hash)
    UNION ALL
    SELECT r.position, f.owner FROM bill_rows r JOIN facts f USING (run_id)
),

exact AS (
    SELECT position, min(owner) AS first, max(owner) AS last, list(owner) AS owners
    FROM named
    GROUP BY position
),

-- A coarse bill asks the same thing in many rows, so each search is made once.
searches AS (
    SELECT DISTINCT identity, provider, earliest, latest
    FROM bill_rows ANTI JOIN exact USING (position)
    WHERE NOT allocated AND identity IS NOT NULL AND earliest IS NOT NULL
),

-- A join on few identities and a range compares nearly every pair, so time is cut into buckets
-- that join by equality. At the mean length, each side grows at most threefold.
bucket AS (
    SELECT greatest(
        1000000,
        (SELECT avg(latest - earliest) FROM searches),
        (SELECT avg(latest - earliest) FROM facts)
    )::BIGINT AS width
),

search_buckets AS (
    SELECT *, unnest(generate_series(earliest // width, latest // width)) AS bucket
    FROM searches, bucket
),

fact_buckets AS (
    SELECT *, unnest(generate_series(earliest // width, latest // width)) AS bucket
    FROM facts, bucket
    WHERE identity IS NOT NULL
),

bounded AS (
    SELECT
        s.identity, s.provider, s.earliest, s.latest,
        min(f.owner) AS first, max(f.owner) AS last, list(f.owner) AS owners
    FROM search_buckets s JOIN fact_buckets f USING (identity, bucket)
    WHERE greatest(s.earliest, f.earliest) <= least(s.latest, f.latest)
        AND coalesce(s.provider = f.provider, true)
    GROUP BY ALL
)

SELECT
    CASE
        WHEN r.allocated THEN 'allocated'
        WHEN e.first = e.last THEN 'exact'
        WHEN e.first < e.last THEN 'ambiguous'
        WHEN b.first = b.last THEN 'bounded'
        WHEN b.first < b.last THEN 'ambiguous'
        ELSE 'unmatched'
    END AS match_class,
    CASE match_class WHEN 'exact' THEN e.first WHEN 'bounded' THEN b.first END AS owner,
    CASE WHEN NOT r.allocated THEN coalesce(e.owners, b.owners) END AS candidates
FROM bill_rows r
LEFT JOIN exact e USING (position)
LEFT JOIN bounded b
    ON r.identity = b.identity AND r.earliest = b.earliest AND r.latest = b.latest
    AND r.provider IS NOT DISTINCT FROM b.provider
ORDER BY r.position
