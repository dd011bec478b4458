-- Put the other rows back in `pointer`, and find the rows of candidates that make no sense.
-- Reads:   stated_candidate, certain_pointer
-- Returns: (source, row, message, hint, other source, other row), one row per fault
DROP TABLE pointer;
ALTER TABLE certain_pointer RENAME TO pointer;

WITH named AS (
    SELECT c.*, instance_name(naming, class, id) || '.' || slot AS subject FROM stated_candidate AS c JOIN instance USING (instance)
),
twice AS (
    SELECT subject, min(value) AS value, min((source, row)) AS first, max((source, row)) AS last
    FROM named WHERE target IS NOT NULL GROUP BY instance, subject, target HAVING count(*) > 1
),
total AS (
    SELECT subject, min((source, row)) AS first, sum(probability) AS total, count(*) AS candidates
    FROM named WHERE NOT multiple AND probability BETWEEN 0 AND 1 GROUP BY instance, subject
)
SELECT source, row, format('{} is no probability', coalesce('''' || text || '''', 'an empty cell')), 'write a number from 0 to 1.', NULL, NULL
FROM named WHERE coalesce(probability NOT BETWEEN 0 AND 1, text IS NOT NULL OR (target IS NOT NULL AND NOT multiple))
UNION ALL
SELECT source, row, format('{} is uncertain, and so holds for all steps', subject), 'leave its time empty.', NULL, NULL
FROM named WHERE step >= 0
UNION ALL
SELECT last[1], last[2], format('{} has the candidate {} twice', subject, value), 'keep one of them.', first[1], first[2] FROM twice
UNION ALL
SELECT first[1], first[2], format('the probabilities of {} add up to {:.6g}', subject, total),
    'one candidate is true, so they may add up to 1 at most.', NULL, NULL
FROM total WHERE total > 1 + 1e-6
UNION ALL  -- each candidate has a table over all of them, and a model may have 50,000,000 cells
SELECT first[1], first[2], format('{} has {:,} candidates; the limit is 5,000', subject, candidates), 'keep the likeliest.', NULL, NULL
FROM total WHERE candidates > 5000
UNION ALL
SELECT p.source, p.row, format('{} is given a link that is none of its candidates', subject), 'add it to them, or keep one table.', min(c.source), min(c.row)
FROM (FROM pointer ANTI JOIN stated_candidate USING (instance, slot, target)) AS p JOIN named AS c USING (instance, slot) WHERE p.target IS NOT NULL GROUP BY p.source, p.row, subject
ORDER BY 1, 2
LIMIT most_faults();
