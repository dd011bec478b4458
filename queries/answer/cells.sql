-- An answer's cells with their names. The other files of this folder read it as `answer`.
-- Reads:   cell(row, variable, owner, outcome, probability), owner(owner, id, naming), outcome(outcome, class, attribute, state)
SELECT
    row, variable, class::VARCHAR AS class, id::VARCHAR AS instance, attribute::VARCHAR AS attribute,
    state::VARCHAR AS state, probability, true AS exact,
    CASE naming WHEN 0 THEN class || '[' || id || '].' WHEN 1 THEN id || '.' ELSE '' END || attribute AS name
FROM cell JOIN owner USING (owner) JOIN outcome USING (outcome)
