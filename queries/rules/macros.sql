-- The macros that the statements of rules use.

-- An argument in the name of an atom. `atom_id` in kb/store/catalog/atom_names.py spells it alike.
CREATE OR REPLACE TEMP MACRO atom_argument(text) AS
    CASE WHEN regexp_full_match(text, '[a-z][a-zA-Z0-9_]*|_|[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|".*"|''.*''') THEN text
    ELSE '''' || replace(text, '''', '''''') || '''' END;
-- In a ProbLog file a number has one spelling, and a word such as inf is none.
CREATE OR REPLACE TEMP MACRO prolog_number(text) AS CASE WHEN text < 'A' THEN try_cast(text AS DOUBLE) END;
-- Each sum of one number from each of some pairs, or NULL if there are more than `most`.
CREATE OR REPLACE TEMP MACRO possible_sums(pairs, decimals, most) AS list_reduce(
    list_prepend([0::DOUBLE], coalesce(pairs, [])),
    lambda sums, pair: CASE WHEN len(sums) <= most THEN
        list_distinct(flatten(list_transform(sums, lambda s: [round(s + pair[1], decimals), round(s + pair[2], decimals)])))
    END
);
