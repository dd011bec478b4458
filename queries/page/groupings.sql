-- The ways to put the instances of each class into groups: by a slot, by a property, or with '' all in one.
-- A property that few instances share is left out, and so are the choices of rules.
-- Returns: (class, name, groups, members), with the fewest groups first
WITH cell AS (
    SELECT instance, slot AS name, hash(target) AS value, true AS is_kept FROM timed_link
    UNION ALL SELECT instance, name, hash(value), false FROM property
    UNION ALL SELECT instance, '', 0, true FROM instance
)
SELECT class, name, count(DISTINCT value) AS groups, count(*) AS members
FROM cell JOIN instance USING (instance)
WHERE naming <> 'plain' AND class NOT IN (SELECT class FROM atom_class JOIN class USING (class) WHERE choice IS NOT NULL AND parent IS NULL)
GROUP BY class, name HAVING bool_or(is_kept) OR 2 * groups <= members ORDER BY groups, class, name;
