-- Those of `wanted(variable)` that a dated arc takes from one step to a later one.
SELECT DISTINCT parent AS variable FROM dated_arc SEMI JOIN wanted ON variable = parent WHERE remembered;
