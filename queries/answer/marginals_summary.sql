-- Marginals for people, one row per state. Six decimals, unless those would have under three digits that count.
SELECT
    name AS variable, state,
    printf(CASE WHEN probability > 0 AND probability < 1e-4 THEN '%.2e' ELSE '%.6f' END, probability) AS probability, printf('±%.2g',margin) AS margin
FROM answer ORDER BY rank, step, outcome
