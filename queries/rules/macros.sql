-- The macros that the statements of rules use.

-- An argument in the name of an atom. `atom_id` in kb/store/catalog/atom_names.py spells it alike.
CREATE OR REPLACE TEMP MACRO atom_argument(text) AS
    CASE WHEN regexp_full_match(text, '[a-z][a-zA-Z0-9_]*|_|[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|".*"|''.*''') THEN text
    ELSE '''' || replace(text, '''', '''''') || '''' END;
-- In a ProbLog file a number has one spelling, and a word such as inf is none.
CREATE OR REPLACE TEMP MACRO prolog_number(text) AS CASE WHEN text < 'A' THEN try_cast(text AS DOUBLE) END;
CREATE OR REPLACE TEMP MACRO prolog_type(text) AS CASE
    WHEN regexp_full_match(text, '-?[0-9]+') THEN 'integer' WHEN prolog_number(text) IS NOT NULL THEN 'float'
    WHEN starts_with(text, '"') THEN 'string' ELSE 'atom' END;
-- It sorts in the standard order of terms: numbers, strings, atoms. A float comes before the integer that it equals.
CREATE OR REPLACE TEMP MACRO prolog_order(text) AS {
    rank: CASE prolog_type(text) WHEN 'atom' THEN 2 WHEN 'string' THEN 1 ELSE 0 END,
    number: coalesce(prolog_number(text), 0), is_whole: prolog_type(text) = 'integer', spelling: atom_argument(text)};
-- A whole number with all its digits, or NULL if it has over 38.
CREATE OR REPLACE TEMP MACRO as_whole(text) AS try_cast(text AS HUGEINT);
-- Each sum of one number from each of some pairs, or NULL if there are more than `most`.
CREATE OR REPLACE TEMP MACRO possible_sums(pairs, decimals, most) AS list_reduce(
    list_prepend([0::DOUBLE], coalesce(pairs, [])),
    lambda sums, pair: CASE WHEN len(sums) <= most THEN
        list_distinct(flatten(list_transform(sums, lambda s: [round(s + pair[1], decimals), round(s + pair[2], decimals)])))
    END
);
