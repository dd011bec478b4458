-- Let the rules bear on every instance, removed ones included.
-- Writes:  rule_scope(instance)
CREATE OR REPLACE TEMP TABLE rule_scope AS SELECT instance FROM instance UNION ALL FROM revised;
