-- The conditions of each path. Each is that a variable of `new_link_variable` is in a state, or if `negated` is not.
-- Returns: (path, owner, ordinal, state, negated), in order
SELECT DISTINCT path, owner, ordinal, state, stated < 0 AS negated
FROM (SELECT path, unnest(guards) AS stated FROM path) JOIN guard ON guard = greatest(stated, ~stated) ORDER BY ALL;
