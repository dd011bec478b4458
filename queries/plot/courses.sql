-- The probability of each state at each step, as a mean over the variables of each panel.
-- Reads:   answer, shown(panel, rank)
-- Returns: (panel, state, steps, means, margins), with lists in order of step. Rounding hides the order of summation.
WITH summary AS (
    SELECT panel, state, step, min(outcome) AS outcome, printf('%.9g', favg(probability))::DOUBLE AS mean,
        printf('%.9g', favg(margin))::DOUBLE AS margin
    FROM answer JOIN shown USING (rank) GROUP BY panel, state, step
)
SELECT panel, state, list(step ORDER BY step), list(mean ORDER BY step), list(margin ORDER BY step)
FROM summary GROUP BY panel, state ORDER BY panel, min(outcome);
