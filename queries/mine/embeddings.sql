-- Every embedding of the newest patterns, found by following their DFS codes through the boundary graph.
-- Reads:   edge; step(node, parent, source, target, label, newest), the search tree as far as it leads to those
-- Writes:  embedding(node, instances), with an instance for each position
-- Returns: (node, first, instance), one row per position of each embedding; `first` marks position 0
CREATE OR REPLACE TEMP TABLE embedding AS
WITH RECURSIVE walk(node, newest, instances) AS (
    SELECT node, newest, [tail, head] FROM step JOIN edge USING (label) WHERE parent = 0
    UNION ALL
    SELECT step.node, step.newest, CASE WHEN target > source THEN list_append(instances, head) ELSE instances END
    FROM walk
    JOIN step ON step.parent = walk.node
    JOIN edge ON edge.tail = instances[source + 1] AND edge.label = step.label
    WHERE CASE WHEN target > source THEN NOT list_contains(instances, head) ELSE head = instances[target + 1] END
)
SELECT node, instances FROM walk WHERE newest ORDER BY ALL;

SELECT node, generate_subscripts(instances, 1) = 1 AS first, unnest(instances) AS instance FROM embedding;
