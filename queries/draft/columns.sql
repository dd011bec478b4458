-- What each column holds.
-- Reads:   drafted_value
-- Returns: (col, and the fields of `Contents` in profiles.py), one row per column that is not empty
SELECT
    col,
    coalesce(sum(rows) FILTER (NOT missing), 0)::BIGINT AS filled,
    count(*) FILTER (NOT missing) AS different,
    count(DISTINCT id_key(text)) AS ids,
    coalesce(sum(rows) FILTER (number IS NOT NULL), 0)::BIGINT AS numbers,
    count(DISTINCT number) AS different_numbers,
    count(*) FILTER (number IS NULL AND NOT missing) AS words,
    coalesce(bool_and(number = trunc(number)), false) AS whole,
    coalesce(min(number), 0) AS low,
    coalesce(max(number), 0) AS high,
    bool_or(regexp_full_match(text, '0\d+')) AS padded,
    bool_or(regexp_full_match(text, '-?[1-9]\d{0,2},\d{3}')) AS ambiguous,
    coalesce(sum(rows) FILTER (
        regexp_matches(text, '^(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{2,4}|\d\d?:\d\d)(\D|$)')
        OR regexp_matches(text, '^(\pL+, )?(\d\d?\.?[ -]\pL{3,9}\.?[ -]|\pL{3,9}\.? \d\d?, )(19|20)\d\d(\D|$)')
    ), 0)::BIGINT AS dates,
    coalesce(sum(rows) FILTER (regexp_full_match(text, '(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])')), 0)::BIGINT
        AS compact_dates,
    coalesce(sum(rows) FILTER (number IS NULL AND regexp_full_match(
        text, '(19|20)\d\d[ /-]?\w{1,9}|\w{1,9}[ ,./-]{0,2}(19|20)\d\d|\pL{3}-\d\d'
    )), 0)::BIGINT AS periods,
    bool_and(missing OR regexp_matches(text, '^(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)', 'i')) AS month_names,
    bool_and(missing OR regexp_full_match(text, '-?\p{Sc} ?-?[\d.,]+|-?[\d.,]+( ?[\p{Sc}%°]| \pL)[\pL/]{0,5}')) AS has_units,
    coalesce(sum(rows) FILTER (number IS NULL AND regexp_full_match(text, '\([\d.,]+\)|[\d.,]+-')), 0)::BIGINT AS bracketed,
    bool_or(number IS NULL AND NOT missing AND regexp_matches(text, '\d')) AS has_numerals,
    bool_or(text = 'NA') AS has_na,
    min(length(text)) = max(length(text)) AS one_length,
    sum(rows * length(text)) / sum(rows) AS length,
    sum(rows * (strlen(text) - strlen(replace(text, ' ', '')))) / sum(rows) AS spaces,
    coalesce(count(number) = count(*) AND min(number - first_row) = max(number - first_row), false) AS counts_rows
FROM drafted_value
GROUP BY col;
