-- One column of a table of cases.
-- Reads:   coded_case and distinct_case, as `Coding` and cases/distinct_cases.sql make them
-- Params:  $cells, the name of the column there
-- Writes:  grouped_cell(k, text, low, times), as ranks.sql reads it; k orders the rows by distinct case
CREATE OR REPLACE TEMP TABLE grouped_cell AS
SELECT
    row_number() OVER (ORDER BY distinct_case, row) AS k,
    CASE WHEN $cells::VARCHAR NOT IN missing_words() THEN tidy($cells::VARCHAR) END AS text,
    NULL::DOUBLE AS low, times
FROM coded_case NATURAL JOIN distinct_case;
