-- Times as people write them.
-- Reads:   written(row, source, text)
-- Returns: (number, seconds, ambiguous), in order of row: a step number, or seconds from 1970 in UTC; else NaN
SET TimeZone = 'UTC';

WITH cut AS (
    -- A date with the year last or the month by name is put in ISO order, in front of its time of day.
    SELECT *, regexp_extract(text,
        '^(\d{1,2}[./-]\d{1,2}[./-]\d{2,4}|\d{1,2}[ -]\pL+[ -]\d{2,4}|\pL+ \d{1,2},? \d{4}|\d{4}[./-]\d{1,2}[./-]\d{1,2})(.*)$',
        ['date', 'rest']) AS part
    FROM written
),
spelt AS (
    SELECT
        *, regexp_replace(part.date, '[./, -]+', '-', 'g') AS date,
        coalesce(try_strptime(upper(trim(part.rest)), ['%I:%M %p', '%I:%M:%S %p']).strftime(' %H:%M:%S'), part.rest) AS hour,
        regexp_matches(part.date, '^\d{1,2}[/-]\d') AS two_ways  -- with dots, the day always comes first
    FROM cut
),
readings AS (
    SELECT
        row, source, text, two_ways, hour,
        CASE WHEN regexp_matches(date, '^\d{4}') THEN try_strptime(date, '%Y-%m-%d')
            ELSE try_strptime(date, ['%d-%m-%y', '%d-%m-%Y', '%d-%b-%y', '%d-%b-%Y', '%d-%B-%Y', '%b-%d-%Y', '%B-%d-%Y'])
        END AS day_first,
        CASE WHEN two_ways THEN try_strptime(date, ['%m-%d-%y', '%m-%d-%Y']) ELSE day_first END AS month_first
    FROM spelt
),
orders AS (
    SELECT
        source, bool_or(day_first IS NOT NULL AND month_first IS NULL) AS by_day,
        bool_or(month_first IS NOT NULL AND day_first IS NULL) AS by_month
    FROM readings GROUP BY source
),
chosen AS (
    SELECT
        *, by_day = by_month AND day_first IS DISTINCT FROM month_first AS ambiguous,
        CASE WHEN ambiguous THEN NULL WHEN by_month THEN month_first ELSE day_first END AS day
    FROM readings JOIN orders USING (source)
)
SELECT
    coalesce(CASE WHEN regexp_full_match(text, '-?\d+([.,]0+)?') THEN replace(text, ',', '.')::DOUBLE END, 'nan') AS number,
    coalesce(epoch(try_cast(day::DATE::VARCHAR || hour AS TIMESTAMPTZ)), 'nan') AS seconds,
    ambiguous
FROM chosen ORDER BY row;
