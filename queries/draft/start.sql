-- The distinct texts in each column of the user's tables. `col` numbers the columns of all tables together.
CREATE OR REPLACE TEMP TABLE drafted_value (
    col INTEGER, text VARCHAR, rows BIGINT, first_row BIGINT,
    missing BOOLEAN,  -- whether it stands for a blank, as NA does
    number DOUBLE
);
