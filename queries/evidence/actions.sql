-- The actions that count, on static variables and from step $first to step $last.
-- Returns: (step, variable, state)
SELECT step, variable, arg_max(state, seconds) AS state
FROM action WHERE step < 0 OR step BETWEEN $first AND $last GROUP BY ALL;
