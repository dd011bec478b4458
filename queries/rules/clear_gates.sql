-- Take out the gates of the instances in `rule_scope`, and the arcs into what their rules define.
-- Reads:   rule_scope, placement
-- Writes:  variable, arc, tie, touched
INSERT INTO touched SELECT DISTINCT component FROM variable WHERE ~instance IN (FROM rule_scope);
INSERT INTO touched SELECT DISTINCT component FROM variable WHERE is_gate(cpt) AND instance IN (FROM rule_scope);
DELETE FROM arc WHERE child IN (
    SELECT variable FROM variable WHERE is_gate(cpt) AND greatest(instance, ~instance) IN (FROM rule_scope)
);
DELETE FROM variable WHERE ~instance IN (FROM rule_scope);
DELETE FROM past_table WHERE ~instance IN (FROM rule_scope);
DELETE FROM tie WHERE instance IN (FROM rule_scope);
