-- The distinct rows of a table of cases, and the distinct texts in each column of findings.
-- Reads:   cases(row, findings), where `findings` is those cells, joined by NUL characters
-- Writes:  variety(variety, findings, rows, first_row), numbered from 0; wording(k, text, code), from 1 in column k
-- Returns: (k, texts), one row per column that is not all blank, with its texts in order of their codes
CREATE OR REPLACE TEMP TABLE variety AS
SELECT row_number() OVER () - 1 AS variety, *
FROM (SELECT findings, count(*) AS rows, min(row) AS first_row FROM cases GROUP BY findings ORDER BY first_row);

CREATE OR REPLACE TEMP VIEW variety_cell AS
SELECT variety, unnest(range(len(texts))) AS k, unnest(texts) AS text
FROM (SELECT variety, string_split(findings, chr(0)) AS texts FROM variety);

CREATE OR REPLACE TEMP TABLE wording AS
SELECT k, text, row_number() OVER (PARTITION BY k ORDER BY text) AS code
FROM (SELECT DISTINCT k, text FROM variety_cell WHERE text <> '');

SELECT k, list(text ORDER BY code) AS texts FROM wording GROUP BY k;
