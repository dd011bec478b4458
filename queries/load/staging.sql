-- Temporary tables for the rows of one write, as text and with their origin.

-- A file, or a part of a system. Only one that `declares` may name instances that do not exist yet.
CREATE OR REPLACE TEMP TABLE source (source INTEGER, declares BOOLEAN, naming VARCHAR);
-- The name of each item of a row's `cells`; `known` if some class that the source can hold has that member.
CREATE OR REPLACE TEMP TABLE header (source INTEGER, position INTEGER, name VARCHAR, known BOOLEAN);
-- `base` is the class that the source is for, and `class` the subclass that the row names, if any.
CREATE OR REPLACE TEMP TABLE staged (
    source INTEGER, row BIGINT, base VARCHAR, class VARCHAR, id VARCHAR, cells VARCHAR[]
);
CREATE OR REPLACE TEMP TABLE spelling (spelling VARCHAR, class VARCHAR);

-- A finite number, with a decimal point or comma. 1,250 could mean two things, so it is none.
CREATE OR REPLACE TEMP MACRO as_number(text) AS
    CASE WHEN regexp_full_match(text, '[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?')
        AND NOT regexp_full_match(text, '[+-]?[1-9]\d{0,2},\d{3}')
        AND isfinite(try_cast(replace(text, ',', '.') AS DOUBLE))
    THEN replace(text, ',', '.')::DOUBLE END;
-- A cell of a typed table as text: NaN is empty, and a whole number has no decimal part.
CREATE OR REPLACE TEMP MACRO number_text(number) AS
    CASE WHEN isnan(number::DOUBLE) THEN NULL
        WHEN number = trunc(number) AND abs(number) < 1e38 THEN number::HUGEINT::VARCHAR
        ELSE number::VARCHAR END;
CREATE OR REPLACE TEMP MACRO tidy(text) AS nullif(trim(text, ' ' || chr(9) || chr(160)), '');
