-- Those of `wanted(variable)` that have a finding up to step $last.
SELECT DISTINCT variable FROM all_finding SEMI JOIN wanted USING (variable) WHERE step <= $last;
