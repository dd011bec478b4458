-- How the cells of users' tables are read.

-- Without the marks between thousands, as in 1,250.5, 1.250,5 or 1 250.
CREATE OR REPLACE TEMP MACRO ungrouped(text) AS
    CASE WHEN regexp_full_match(text, '[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?') THEN replace(text, ',', '')
        WHEN regexp_full_match(text, '[+-]?[1-9]\d{0,2}\.\d{3}((\.\d{3})+|(\.\d{3})*,\d+)') THEN replace(text, '.', '')
        WHEN regexp_full_match(text, '[+-]?[1-9]\d{0,2}([''\x{2019} \x{a0}\x{202f}]\d{3})+([.,]\d+)?')
        THEN regexp_replace(text, '[^\d.,+-]', '', 'g')
        ELSE text END;
CREATE OR REPLACE TEMP MACRO plain_number(text) AS
    CASE WHEN regexp_full_match(text, '[+-]?[1-9]\d{0,2},\d{3}') THEN NULL
        ELSE replace(ungrouped(text), ',', '.') END;
-- A finite number, with a decimal point or comma. 1,250 could mean two things, so it is none.
CREATE OR REPLACE TEMP MACRO as_number(text) AS
    CASE WHEN regexp_full_match(text, '-?\d+(\.\d+)?') AND strlen(text) < 300 THEN try_cast(text AS DOUBLE)
    ELSE nullif(nullif(try_cast(regexp_extract(
        plain_number(replace(text, chr(8722), '-')), '^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$'
    ) AS DOUBLE), 'inf'), '-inf') END;
-- How R, SQL, pandas and spreadsheets write a missing value.
CREATE OR REPLACE TEMP MACRO missing_words() AS
    ['NA', 'N/A', '#N/A', 'n/a', 'NaN', 'nan', 'NULL', 'null', '\N', '<NA>', 'NaT'];
-- A cell that should hold a number from 0 up. A blank is NaN, and text that is no number is -inf.
CREATE OR REPLACE TEMP MACRO as_amount(text) AS
    CASE WHEN text IS NULL OR text IN missing_words() THEN 'nan'::DOUBLE ELSE coalesce(as_number(text), '-inf') END;
CREATE OR REPLACE TEMP MACRO as_likelihood(text) AS
    CASE lower(text) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE as_amount(text) END;
-- A cell of a typed table as text: NaN is empty, and a whole number has no decimal part.
CREATE OR REPLACE TEMP MACRO number_text(number) AS
    CASE WHEN isnan(number::DOUBLE) THEN NULL
        WHEN number = trunc(number) AND abs(number) < 1e38 THEN number::HUGEINT::VARCHAR
        ELSE number::VARCHAR END;
CREATE OR REPLACE TEMP MACRO tidy(text) AS  -- trimming is slow, and seldom needed
    CASE WHEN contains(text, ' ') OR contains(text, chr(9)) OR contains(text, chr(160)) OR text = ''
    THEN nullif(trim(text, ' ' || chr(9) || chr(160)), '') ELSE text END;
-- Without the apostrophe that our own CSV files put before text that a spreadsheet would run as a formula.
CREATE OR REPLACE TEMP MACRO unmarked(text) AS
    CASE WHEN prefix(text, chr(39)) AND regexp_matches(text, '^''+([=@\t\r]|[+-].*[^\w.])') THEN text[2:] ELSE text END;
