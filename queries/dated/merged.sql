-- What the touched components are made of, and which variables their messages must be over.
-- Reads:   former_placement(instance, component), touched, variable, life, timed_arc
-- Writes:  former_part(old, component, begins, is_split), with NULL for the new instances; it has variables from step `begins` on;
--          interface(component, variable, first_step, last_step)
CREATE OR REPLACE TEMP TABLE local AS
SELECT variable, component, instance, coalesce(static, attribute = (SELECT count(*) FROM attribute)) AS static,
    coalesce(first_step, 0) AS first_step, coalesce(last_step, 1 << 30) AS last_step
FROM variable SEMI JOIN touched USING (component) LEFT JOIN attribute USING (attribute) LEFT JOIN life USING (instance);

CREATE OR REPLACE TEMP TABLE former_part AS
SELECT *, old IS NOT NULL AND count(*) OVER (PARTITION BY old) > 1 AS is_split
FROM (
    SELECT former.component AS old, local.component, min(if(static, -1, first_step)) AS begins
    FROM local LEFT JOIN former_placement AS former USING (instance) WHERE instance >= 0 GROUP BY ALL
);

CREATE OR REPLACE TEMP TABLE interface AS
SELECT
    component, if(instance < 0, -1, variable) AS variable,  -- gates are numbered anew, so no message over one fits
    if(static, 0, first_step) AS first_step, if(static, 1 << 30, last_step) AS last_step
FROM local AS read
WHERE variable IN (
    SELECT parent FROM arc SEMI JOIN (FROM chain WHERE previous) USING (chain) UNION ALL SELECT parent FROM dated_arc WHERE remembered
) OR (static AND variable IN (SELECT parent FROM arc SEMI JOIN (FROM local WHERE NOT static) ON variable = child));
