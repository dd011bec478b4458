-- An answer's cells with their names. The other files of this folder read it.
-- Reads:   answer_cell, answer_owner, outcomes(outcome, class, attribute, state, leads)
-- Fields:  the view's name; the type of its labels (an ENUM goes to Parquet much faster); how a step is shown as a
--          value and as text; whether the answer is exact; and the margin
CREATE OR REPLACE TEMP TABLE {answer}_outcome AS
SELECT outcome, class::{label} AS class, attribute::{label} AS attribute, state::{label} AS state, leads FROM outcomes;

CREATE OR REPLACE TEMP VIEW {answer} AS
SELECT
    rank, step, outcome, leads, class, id AS instance, attribute, {time} AS time, state, probability, {exact} AS exact,
    {margin} AS margin,
    CASE naming
        WHEN 'table' THEN class || '[' || id || '].' || attribute WHEN 'system' THEN id || '.' || attribute
        WHEN 'lifted' THEN id WHEN 'atom' THEN id ELSE attribute
    END || coalesce('@' || {text}, '') AS name
FROM answer_cell JOIN answer_owner USING (instance) JOIN {answer}_outcome USING (outcome);
