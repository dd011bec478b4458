-- Those of the static `wanted(variable)` that a temporal variable reads.
SELECT DISTINCT parent AS variable
FROM arc SEMI JOIN wanted ON wanted.variable = parent
JOIN chain USING (chain) JOIN definition USING (definition) JOIN attribute USING (attribute)
WHERE NOT static;
