-- What uncertain links do not go with.
-- Reads:   candidate, guarded_link, dated_value, fixed_member, and the model's tables
-- Returns: (instance, message, hint), one row per fault
WITH RECURSIVE named AS (SELECT instance, class, instance_name(naming, class, id) AS owner FROM instance),
uncertain AS MATERIALIZED (SELECT class, slot, min(instance) AS instance FROM guarded_link JOIN instance USING (instance) GROUP BY ALL),
needs_certain(subject, class, route, hint) AS (
    SELECT format('a formula of {} reads {}', class, name), class, regexp_replace(name, '\.[^.]*$', ''),
        'make that parameter an attribute, or make the link certain.'
    FROM linked_parameter
    UNION ALL
    SELECT format('{}.{} is learned per {}', class, name, route), class, route, 'learn it for the class, or make the link certain.'
    FROM per_table JOIN definition USING (definition) JOIN attribute USING (attribute)
),
walk(subject, hint, class, rest) AS (
    SELECT subject, hint, class, string_split(route, '.') FROM needs_certain
    UNION
    SELECT subject, hint, lineage.class, rest[2:]
    FROM walk JOIN slot ON slot.class = walk.class AND slot = rest[1] JOIN lineage ON ancestor = target
)
SELECT DISTINCT instance, format('{}, but {}.{} is uncertain', subject, class, slot), hint
FROM walk JOIN uncertain USING (class) WHERE slot = rest[1]
UNION ALL
SELECT DISTINCT instance, format('{} takes {} for given, but that is uncertain', reader, slot), 'read an attribute through it instead.'
FROM fixed_member JOIN uncertain USING (class) WHERE slot = name
UNION ALL
SELECT DISTINCT c.instance, format('the candidates of {}.{} no longer fit', owner, c.slot), 'first make the slot certain, or clear it.'
FROM candidate AS c JOIN named USING (instance) LEFT JOIN slot USING (class, slot)
ANTI JOIN member ON member.instance = c.target AND ancestor = slot.target
UNION ALL
SELECT c.instance, format('the probabilities of {}.{} add up to more than 1', owner, slot), 'declare it as a multiple slot again.'
FROM candidate AS c JOIN named USING (instance) JOIN slot USING (class, slot)
WHERE NOT multiple GROUP BY c.instance, owner, slot HAVING sum(probability) > 1 + 1e-6
UNION ALL
SELECT DISTINCT instance, format('{}.{} is both uncertain and dated', owner, slot),
    'first load one certain link for it, without a time and with --rewrite-past.'
FROM candidate JOIN named USING (instance) SEMI JOIN (SELECT instance, name AS slot FROM dated_value) USING (instance, slot)
UNION ALL
SELECT instance, format('{}.{} is a single slot, but might hold several instances', owner, slot), 'declare it as a multiple slot.'
FROM (SELECT instance, slot, target FROM guarded_link WHERE derived UNION SELECT instance, slot, target FROM link WHERE derived)
SEMI JOIN (FROM guarded_link WHERE derived) USING (instance, slot)
JOIN named USING (instance) SEMI JOIN (FROM slot WHERE NOT multiple) USING (class, slot)
GROUP BY instance, owner, slot HAVING count(*) > 1
ORDER BY 1, 2
LIMIT 11;
