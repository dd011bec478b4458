-- What `components.sql` returns, for those in `scope(component)` only.
SELECT component, count(*) AS variables FROM variable SEMI JOIN scope USING (component)
GROUP BY component ORDER BY component;
