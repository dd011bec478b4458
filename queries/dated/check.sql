-- Dated values that do not fit the model, and single slots that hold two instances at some step.
-- Reads:   dated_value, span, timed_link, fixed_member, and the model's tables
-- Params:  $refit, whether the model or an instance's class has changed; $temporal
-- Returns: (instance, message, hint), one row per fault
WITH named AS (SELECT instance, class, instance_name(naming, class, id) AS owner FROM instance),
single AS (
    FROM timed_link SEMI JOIN (SELECT instance, name AS slot FROM span WHERE origin <> 'table' OR $refit) USING (instance, slot)
    JOIN named USING (instance) SEMI JOIN (FROM slot WHERE NOT multiple) USING (class, slot)
)
SELECT DISTINCT
    d.instance, format('the dated values of {}.{} no longer fit', owner, d.name),
    'first load a row without a time and with --rewrite-past, or start afresh with --replace.'
FROM dated_value AS d JOIN named USING (instance)
LEFT JOIN slot ON slot.class = named.class AND slot = d.name
LEFT JOIN parameter AS p ON p.class = named.class AND p.name = d.name
LEFT JOIN member ON member.instance = d.target AND ancestor = slot.target
WHERE $refit AND (
    NOT $temporal OR (slot IS NULL AND kind IS NULL) OR (d.target IS NOT NULL AND ancestor IS NULL)
    OR (value IS NOT NULL AND (kind IS NULL OR (kind = 'int' AND value::DOUBLE % 1 <> 0)))
)
UNION ALL
SELECT DISTINCT
    d.instance, format('{}.{} has dated links, and is filled by an inverse or a rule too', owner, name), 'keep one of them.'
FROM (SELECT DISTINCT instance, name FROM span WHERE origin = 'table') AS d JOIN named USING (instance)
WHERE (class, name) IN (
    SELECT (class, slot) FROM slot WHERE inverse IS NOT NULL
    UNION ALL SELECT (lineage.class, slot) FROM rule JOIN lineage ON ancestor = rule.class
)
UNION ALL
SELECT
    min(instance), format('{} takes {} for given, but that changes over time', reader, name),
    'an aggregate of numbers has one value for all steps: give that number as a dated parameter instead.'
FROM span JOIN instance USING (instance) JOIN fixed_member USING (class, name) WHERE kind = 'aggregate' GROUP BY reader, name
UNION ALL
SELECT
    one.instance, format('{}.{} is a single slot, but holds two instances at {}', one.owner, one.slot, step_text(min(other.first_step))),
    'declare it as a multiple slot, or change the links.'
FROM single AS one JOIN single AS other USING (instance, slot)
WHERE one.target <> other.target AND other.first_step BETWEEN one.first_step AND one.last_step
GROUP BY one.instance, one.owner, one.slot
ORDER BY 1, 2
LIMIT 11;
