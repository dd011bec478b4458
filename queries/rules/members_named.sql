-- The words that stand after a dot and before a bracket in the stored Datalog rules, as in Site.source(S, yes).
SELECT trim(unnest(regexp_extract_all(text, '\.([\pL\pN_]+|"[^"]*")\s*\(', 1)), '"') FROM rule_file;
