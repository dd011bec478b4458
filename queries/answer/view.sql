-- An answer's cells with their names. The other files of this folder read it.
-- Reads:   answer_run, answer_owner, outcomes(outcome, number, class, attribute, state, leads), with the attribute's number
-- Fields:  how a step is shown as a value and as text; whether the answer is exact; and which cells are listed
CREATE OR REPLACE TEMP TABLE answer_outcome AS
SELECT outcome, number, class::VARCHAR AS class, attribute::VARCHAR AS attribute, state::VARCHAR AS state, leads FROM outcomes;

CREATE OR REPLACE TEMP VIEW answer_cell AS
WITH opened AS (
    SELECT
        rank - attribute AS base, step, instance, unnest(range(outcome, outcome + len(probabilities))) AS outcome,
        unnest(probabilities) AS probability, unnest(margins) AS margin
    FROM answer_run
)
SELECT base + number AS rank, * EXCLUDE (base) FROM opened JOIN answer_outcome USING (outcome);

CREATE OR REPLACE TEMP VIEW answer AS
SELECT
    rank, step, outcome, leads, class, id AS instance, attribute, {time} AS time, state, probability,
    {exact} AS exact, coalesce(margin, 0) AS margin,
    CASE naming
        WHEN 'table' THEN class || '[' || id || '].' || attribute WHEN 'system' THEN id || '.' || attribute
        WHEN 'lifted' THEN id WHEN 'atom' THEN id ELSE attribute
    END || coalesce('@' || {text}, '') AS name
FROM answer_cell JOIN answer_owner USING (instance) WHERE {listed};
