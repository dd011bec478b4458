-- Dates that are periods, as 2026-01, 2026Q1 and 2026-W03 are, or that are numbers, as 260131 and 1769817600 are.
-- A source is read in the one form that fits most of its texts. Of equally good ones, the first counts.
-- Reads:   written(row, source, text)
-- Returns: (first, last), in order of row: its start and the start of its last day, in seconds from 1970; else NaN
WITH spelt AS (
    SELECT
        row, source, regexp_replace(regexp_replace(upper(trim(text)), '\.0+$', ''), '[./, -]+', '-', 'g') AS text,
        CASE WHEN regexp_full_match(text, '\d+(\.\d+)?') THEN text::DOUBLE END AS number,
        CASE WHEN number = trunc(number) AND number < 1e14 THEN number::BIGINT::VARCHAR END AS digits
    FROM written
),
worded AS (
    SELECT
        *, regexp_extract(text, '(?:^|\D)((?:19|20)\d\d)(?:\D|$)', 1) AS year,
        regexp_replace(text, '^(?:19|20)\d\d-?|-?(?:19|20)\d\d$', '') AS rest
    FROM spelt WHERE number IS NULL
),
readings(row, source, form, start, span) AS (
    SELECT row, source, 1, try_strptime(year || ' ' || rest, ['%Y %m', '%Y M%m', '%Y %b', '%Y %B']), INTERVAL 1 MONTH FROM worded
    UNION ALL
    SELECT row, source, 2, try_strptime(text, '%b-%y'), INTERVAL 1 MONTH FROM worded
    UNION ALL
    SELECT row, source, 3, try_strptime(year, '%Y') + to_months(3 * (ascii(replace(rest, 'Q', '')) - 49)), INTERVAL 3 MONTH
    FROM worded WHERE regexp_full_match(rest, 'Q[1-4]|[1-4]Q')
    UNION ALL
    SELECT row, source, 4, try_strptime(year || rest || '-1', '%GW%V-%u'), INTERVAL 7 DAY FROM worded
    UNION ALL  -- a season such as 2025-26 runs from July
    SELECT row, source, 5, try_strptime(year || '-07', '%Y-%m'), INTERVAL 1 YEAR
    FROM worded WHERE try_cast(rest AS INTEGER) IN (try_cast(year AS INTEGER) + 1, (try_cast(year AS INTEGER) + 1) % 100)
    UNION ALL
    SELECT row, source, 6, try_strptime(text, ['%Y-%b-%d', '%Y-%B-%d']), INTERVAL 1 DAY FROM worded
    UNION ALL
    SELECT row, source, 7, try_strptime(digits, '%Y'), INTERVAL 1 YEAR FROM spelt WHERE number BETWEEN 1900 AND 2099
    UNION ALL
    SELECT row, source, 8, try_strptime(digits, '%Y%m'), INTERVAL 1 MONTH FROM spelt WHERE number BETWEEN 190001 AND 209912
    UNION ALL  -- as a number, 050131 has lost its zero
    SELECT row, source, 9, try_strptime(lpad(digits, 6, '0'), '%y%m%d'), INTERVAL 1 DAY
    FROM spelt WHERE number < 1e6 QUALIFY max(number) OVER (PARTITION BY source) >= 10101
    UNION ALL
    SELECT row, source, 10, try_strptime(rpad(digits, 14, '0'), '%Y%m%d%H%M%S'), INTERVAL 1 DAY
    FROM spelt WHERE regexp_full_match(digits, '(19|20)(\d\d){3,6}')
    UNION ALL  -- the serial number of a spreadsheet
    SELECT row, source, 11, make_timestamp(((number - 25569) * 864e8)::BIGINT), INTERVAL 1 DAY
    FROM spelt WHERE number BETWEEN 30000 AND 60000
    UNION ALL  -- seconds from 1970, or thousandths, millionths or billionths of them
    SELECT row, source, 12, make_timestamp((number * 1e6 / unit)::BIGINT), INTERVAL 1 DAY
    FROM spelt, (VALUES (1), (1e3), (1e6), (1e9)) AS units(unit) WHERE number / unit BETWEEN 1e8 AND 4.2e9
),
best AS (
    SELECT source, form FROM readings GROUP BY source, form
    QUALIFY row_number() OVER (PARTITION BY source ORDER BY count(start) DESC, form) = 1
)
SELECT coalesce(epoch(start), 'nan') AS first, coalesce(epoch(start + span - INTERVAL 1 DAY), 'nan') AS last
FROM written LEFT JOIN (FROM readings SEMI JOIN best USING (source, form)) USING (row)
ORDER BY row;
