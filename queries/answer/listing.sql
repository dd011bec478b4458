-- The variables of an answer.
WITH cell AS (
    SELECT rank - attribute AS base, step, instance, unnest(range(outcome, outcome + len(probabilities))) AS outcome FROM answer_run
)
SELECT base + number AS rank, step, instance, number AS attribute
FROM cell JOIN answer_outcome USING (outcome) WHERE leads ORDER BY ALL
