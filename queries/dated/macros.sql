-- What the other files of this folder share.

-- The rows of a table like `span`, with those of one value joined where they touch or overlap.
CREATE OR REPLACE TEMP MACRO joined_spans(pieces) AS TABLE
SELECT instance, name, target, value, min(first_step)::INTEGER AS first_step, max(last_step)::INTEGER AS last_step
FROM (
    SELECT *, count(*) FILTER (is_apart) OVER (PARTITION BY instance, name, target, value ORDER BY first_step) AS island
    FROM (
        SELECT *, first_step > 1 + max(last_step) OVER (
            PARTITION BY instance, name, target, value ORDER BY first_step, last_step
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS is_apart
        FROM query_table(pieces)
    )
)
GROUP BY instance, name, target, value, island;

-- A step as users write it.
CREATE OR REPLACE TEMP MACRO step_text(number) AS coalesce(
    replace(make_timestamp(((SELECT start FROM prmkb) + number * (SELECT prmkb.step FROM prmkb)) * 1000000)::VARCHAR, ' 00:00:00', ''),
    'step ' || number
);

-- The first step at which something about an instance differs from before; -1 if that is so for all time.
CREATE TEMP TABLE IF NOT EXISTS changed_from (instance BIGINT, step INTEGER);
