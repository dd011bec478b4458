-- Drop the saved answers about instances that no longer exist, and the findings on such instances from `given`.
-- An instance may have moved to another class of its family since the answer was saved.
-- Reads:   instance, class
-- Writes:  posterior
CREATE OR REPLACE TEMP VIEW known_as AS
SELECT kin.class, id, naming FROM instance JOIN class USING (class) JOIN class AS kin USING (family);

DELETE FROM posterior
WHERE instance <> '' AND NOT EXISTS (FROM known_as WHERE known_as.class = posterior.class AND id = posterior.instance);

-- All rows have the same `given`. An id may hold any sign, so each place where a name could end is tried.
CREATE OR REPLACE TEMP TABLE still_given AS
WITH stated AS (
    SELECT unnest(given) AS text, generate_subscripts(given, 1) AS position FROM (SELECT given FROM posterior LIMIT 1)
),
cut AS (
    SELECT position, left(finding, length) AS name
    FROM (
        SELECT position, finding, unnest(range(1, length(finding) + 1)) AS length
        FROM (SELECT position, regexp_replace(text, '^(do|then|ignore) ', '') AS finding FROM stated)
    )
    WHERE finding[length + 1] IN ('.', '=', '~', '@', '')
)
SELECT coalesce(list(text ORDER BY position), []) AS texts
FROM stated
WHERE position IN (SELECT position FROM cut WHERE name IN (SELECT instance_name(naming, class, id) FROM known_as))
    OR EXISTS (FROM instance WHERE naming = 'plain');

UPDATE posterior SET given = texts FROM still_given WHERE len(given) > len(texts);

DROP TABLE still_given;
DROP VIEW known_as;
