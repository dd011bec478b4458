-- The patterns of one edge, in the form of `extensions.sql`.
-- Reads:   edge
SELECT 0 AS parent, 0 AS source, 1 AS target, tail_class, label, head_class, count(*) AS embeddings
FROM edge GROUP BY ALL ORDER BY ALL;
