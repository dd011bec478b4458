-- Relevance pruning: the variables and factors on which an answer depends.
-- Reads:   scope(component), seed(variable), target(variable), observed(variable), variable, arc
-- Params:  $cut, whether to drop the factors that observed variables separate from every target
-- Returns: (variable, attribute, instance, component, cpt); cpt is -1 where only the variable's state is needed
WITH RECURSIVE local_arc AS MATERIALIZED (SELECT child, parent FROM arc SEMI JOIN scope USING (component)),
-- A variable with no target or finding at or below it sums to one.
ancestor(variable) AS (
    SELECT variable FROM seed
    UNION
    SELECT parent FROM ancestor JOIN local_arc ON child = variable
),
-- A variable's factor has the number of the variable. Even nodes are variables, odd ones factors.
membership AS MATERIALIZED (
    SELECT 2 * variable AS variable, 2 * factor + 1 AS factor
    FROM (
        SELECT variable, variable AS factor FROM ancestor
        UNION ALL
        SELECT parent, child FROM local_arc SEMI JOIN ancestor ON child = variable
    )
    ANTI JOIN observed USING (variable)
    WHERE $cut
),
step AS MATERIALIZED (
    SELECT variable AS here, factor AS there FROM membership UNION ALL SELECT factor, variable FROM membership
),
joined(node) AS (
    SELECT 2 * variable FROM target
    UNION
    SELECT there FROM joined JOIN step ON here = node
),
kept AS MATERIALIZED (
    SELECT node // 2 AS variable FROM joined WHERE node % 2 = 1
    UNION ALL
    SELECT variable FROM ancestor WHERE NOT $cut
),
needed AS (
    FROM kept UNION FROM target UNION SELECT parent FROM local_arc SEMI JOIN kept ON child = variable
)
SELECT variable, attribute, instance, component, CASE WHEN kept.variable IS NULL THEN -1 ELSE cpt END AS cpt
FROM variable SEMI JOIN scope USING (component) SEMI JOIN needed USING (variable) LEFT JOIN kept USING (variable);
