-- Temporary tables for the rows of one write, as text and with their origin.

-- A file, or a part of a system. Only one that `declares` may name instances that do not exist yet.
CREATE OR REPLACE TEMP TABLE source (
    source INTEGER, declares BOOLEAN, naming VARCHAR,
    subject VARCHAR, slot VARCHAR,  -- the class that a table is for, and the slot if it holds links
    has_class BOOLEAN, has_time BOOLEAN,
    whole BOOLEAN,  -- whether what it lacks is removed
    verbatim BOOLEAN  -- whether its ids are meant letter for letter
);
-- The name of each item of a row's `cells`, and its role in some class that the source can hold.
-- A column `topic~a` has the name `topic`, and `weighs` the state `a`.
CREATE OR REPLACE TEMP TABLE header (source INTEGER, position INTEGER, name VARCHAR, meaning VARCHAR, weighs VARCHAR);
-- `base` is the class that the source is for, and `class` the subclass that the row names, if any.
CREATE OR REPLACE TEMP TABLE staged (
    source INTEGER, row BIGINT, base VARCHAR, class VARCHAR, id VARCHAR, time VARCHAR, cells VARCHAR[]
);
-- The texts that stand for a blank in a source, besides `missing_words()`.
CREATE OR REPLACE TEMP TABLE named_blank (source INTEGER, text VARCHAR);
CREATE OR REPLACE TEMP TABLE spelling (spelling VARCHAR, class VARCHAR);
-- The step that each text in a column of times stands for, and the seconds into it, which are -1 for a step number.
CREATE OR REPLACE TEMP TABLE moment (source INTEGER, time VARCHAR, step INTEGER, seconds DOUBLE);
-- Ends a message about a fault that several rows share.
CREATE OR REPLACE TEMP MACRO in_rows(count) AS CASE WHEN count > 1 THEN format(' (in {:,} rows)', count) ELSE '' END;
