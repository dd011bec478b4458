-- The type of numbers that all the cells of a column fit. A leading zero makes a code, and no number.
-- All columns are read as one, since an expression for each would cost the square of their number.
-- Reads:   $own, a user's table with its cells as text in c0, c1, ...; the macros of load/cells.sql
-- Returns: (name, type): BIGINT, DOUBLE, 'written' for numbers such as 1,250.5 that a cast cannot read, or NULL
SELECT name,
    CASE WHEN bool_and(regexp_full_match(text, '0|-?[1-9]\d{0,17}')) THEN 'BIGINT'
        WHEN bool_or(as_number(text) IS NULL OR regexp_matches(text, '^0\d|^\d{16}')) THEN NULL
        WHEN bool_and(regexp_full_match(text, '-?\d+(\.\d+)?([eE][+-]?\d+)?')) THEN 'DOUBLE'
        ELSE 'written' END
FROM (SELECT COLUMNS('^c\d+$') FROM $own) UNPIVOT (text FOR name IN (COLUMNS(*)))
GROUP BY name;
