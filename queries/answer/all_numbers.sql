-- The probability and the margin of each cell of a large answer, in its order and without labels.
-- Fields:  the column that is wanted
WITH cell AS (
    SELECT unnest(probabilities) AS probability, coalesce(unnest(margins), 0) AS margin
    FROM (FROM answer_run ORDER BY rank, step, outcome)
)
SELECT {column} FROM cell
