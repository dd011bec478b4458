-- One round of the reverse pass: a term's belief is its conditional times the belief of its cell of the
-- message, and an operand's cell has the sum of the beliefs of the terms that read it.
-- Reads:   visits, conditional, belief (see engine.sql)
-- Params:  $round
-- Writes:  belief
INSERT INTO belief
WITH term_belief AS (
    SELECT term, c.p * b.p AS p
    FROM (FROM conditional WHERE round = $round) AS c JOIN (FROM belief WHERE round = $round) AS b USING (cell)
)
SELECT any_value(source_round), cell, fsum(p)
FROM visits($round, false) JOIN term_belief USING (term)
GROUP BY cell;
