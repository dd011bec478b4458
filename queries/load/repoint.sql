-- Give slot cells the instances that `seek.sql` found. One of the wrong class is a `misfit`.
-- Reads:   found
-- Writes:  pointer
CREATE OR REPLACE TEMP TABLE pointer AS
SELECT p.* REPLACE (coalesce(target, CASE WHEN fits THEN found.instance END) AS target, found.class AS misfit)
FROM pointer AS p LEFT JOIN found ON found.wanted = p.wanted AND text = value;
