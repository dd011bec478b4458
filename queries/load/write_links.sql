-- Apply a change of links.
-- Reads:   link_change(instance, slot, target, derived, added)
-- Writes:  link, dirty, revised
-- Returns: (added, changed, removed); a single slot with a new target counts as changed
DELETE FROM link USING link_change AS c
WHERE NOT c.added AND c.instance = link.instance AND c.slot = link.slot AND c.target = link.target
    AND c.derived = link.derived;
INSERT INTO link SELECT instance, slot, target, derived FROM link_change WHERE added ORDER BY ALL;
-- Those that are not placed are dirty already.
INSERT INTO dirty SELECT instance, false FROM placement SEMI JOIN link_change USING (instance);
INSERT INTO revised SELECT unnest([instance, target]) FROM link_change WHERE (SELECT count(*) FROM rule_file) > 0;

WITH replaced AS (
    SELECT count(*) AS changed
    FROM (FROM link_change WHERE NOT added)
    SEMI JOIN (FROM link_change WHERE added) USING (instance, slot)
    JOIN instance USING (instance) JOIN slot USING (class, slot)
    WHERE NOT multiple
)
SELECT added - changed, changed, removed - changed
FROM replaced, (SELECT count(*) FILTER (added) AS added, count(*) FILTER (NOT added) AS removed FROM link_change);
