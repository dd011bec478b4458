-- Delete the findings on `wanted(step, variable)` from the table $findings.
DELETE FROM $findings AS f USING wanted WHERE f.step = wanted.step AND f.variable = wanted.variable;
