-- What the derivatives by parameters need, in four statements.
-- Returns: (definition, formulas by cell); (class, name, default); (name, cpts, values); (class, slot, target)
SELECT definition, list(formula ORDER BY cell) FROM formula GROUP BY definition ORDER BY definition;
SELECT class, name, default_value FROM parameter WHERE default_value IS NOT NULL
UNION ALL SELECT class, name, default_value FROM linked_parameter;
SELECT name, list(cpt ORDER BY cpt), list(value ORDER BY cpt) FROM cpt_parameter GROUP BY name;
SELECT class, slot, target FROM slot;
