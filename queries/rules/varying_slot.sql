-- Each link of a slot, with the steps at which it holds. An uncertain one has the fields of its guard, and any other -1.
-- Fields:  name; stated, whether to read only the links that tables gave
-- Returns: (c0, c1, first_step, last_step, owner, ordinal, state, type)
SELECT instance AS c0, target AS c1, first_step, last_step, -1 AS owner, -1 AS ordinal, -1 AS state, '' AS type
FROM timed_link ANTI JOIN guarded_link USING (instance, slot, target) WHERE slot = {name} AND NOT (derived AND {stated})
UNION ALL
SELECT instance, target, 0, 1 << 30, owner, ordinal, state, type
FROM guarded_link WHERE slot = {name} AND target IS NOT NULL AND NOT (derived AND {stated})
