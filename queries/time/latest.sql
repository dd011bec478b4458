-- The last step in the partition $messages for which each of `scope(component, bound)` has a usable message.
-- Params:  $eps, the taming that is accepted beside none; $first, the earliest step to look at
-- Returns: (component, step, tame), in order of component
SELECT component, max(step) AS last, arg_max(tame, (step, tame)) AS taming
FROM $messages JOIN scope USING (component)
WHERE variable = -1 AND step >= $first AND step <= bound AND tame IN (0, $eps)
GROUP BY component ORDER BY component;
