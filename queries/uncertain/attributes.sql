-- The attributes of the variables of uncertain links.
-- Returns: (class, name, is_single, states), in order
SELECT declarer AS class, name, type <> 'boolean' AS is_single, states
FROM attribute JOIN (SELECT type, count(*) AS states FROM label GROUP BY type) USING (type) WHERE role = 'link' ORDER BY attribute;
