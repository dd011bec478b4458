-- The mean and two quantiles of a number at each step, as a mean over the variables of each panel.
-- Reads:   answer_number, shown(panel, rank)
-- Returns: (panel, steps, means, lows, highs), with lists in order of step. Rounding hides the order of summation.
WITH summary AS (
    SELECT panel, step, printf('%.9g', favg(COLUMNS('^(mean|q05|q95)$')))::DOUBLE
    FROM answer_number JOIN shown USING (rank) GROUP BY panel, step
)
SELECT panel, list(step ORDER BY step), list(mean ORDER BY step), list(q05 ORDER BY step), list(q95 ORDER BY step)
FROM summary GROUP BY panel;
