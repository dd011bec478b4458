-- The ways to add one edge to the embeddings of some patterns, from a position on their rightmost paths.
-- Reads:   embedding, edge, growing(node, source)
-- Returns: (parent, source, target, tail_class, label, head_class, embeddings), for those that occur twice or more
SELECT
    node AS parent, source, coalesce(list_position(instances, head) - 1, len(instances)) AS target,
    tail_class, label, head_class, count(*) AS embeddings
FROM embedding JOIN growing USING (node) JOIN edge ON tail = instances[source + 1]
GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL;
