-- In format 2, SQL rules ran in the order of their names, and saw no link of a later one. A rule that could now see
-- such links gets a filter that hides them, so that it gives the links that it gave.
WITH filled AS (
    SELECT rule.class AS owner, rule.slot AS name, lineage.class, rule.slot, 'class' AS side
    FROM rule JOIN lineage ON ancestor = rule.class
    UNION ALL
    SELECT rule.class, rule.slot, lineage.class, slot.slot, 'target_class'
    FROM rule JOIN lineage ON ancestor = rule.class JOIN slot ON inverse = rule.slot
),
hiding AS (
    SELECT rule.class, rule.slot,
        string_agg(DISTINCT format('(slot = ''{}'' AND {} = ''{}'')', later.slot, side, later.class), ' OR ') AS hidden
    FROM rule JOIN filled AS later ON (later.owner, later.name) > (rule.class, rule.slot)
    WHERE statement ILIKE '%links%'
    GROUP BY rule.class, rule.slot, statement
    HAVING bool_or(contains(statement, '''' || later.slot || ''''))
        OR len(regexp_extract_all(statement, '(?i)\bslot\s*(=|IN\s*\()\s*''')) < len(regexp_extract_all(statement, '(?i)\blinks\b([^.]|$)'))
)
UPDATE rule SET statement = format(
    e'WITH links AS (FROM links WHERE NOT ({}))\nFROM (\n{}\n)',
    replace(hidden, 'slot = ', 'slot || '''' = '), regexp_replace(statement, ';(\s|;|--[^\n]*)*$', '')
)
FROM hiding WHERE hiding.class = rule.class AND hiding.slot = rule.slot;
