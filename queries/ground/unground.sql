-- Take out what was grounded for the affected instances, and move the others to their new components.
-- Reads:   affected, relabelled(instance, component)
-- Writes:  placement, variable, arc
DELETE FROM arc WHERE child IN (SELECT variable FROM variable SEMI JOIN affected USING (instance) WHERE NOT is_gate(cpt));
DELETE FROM variable WHERE instance IN (SELECT instance FROM affected);
DELETE FROM placement WHERE instance IN (SELECT instance FROM affected);

UPDATE placement SET component = r.component FROM relabelled AS r WHERE r.instance = placement.instance;
UPDATE variable SET component = r.component FROM relabelled AS r WHERE r.instance = variable.instance;
UPDATE arc SET component = v.component
FROM (FROM variable SEMI JOIN relabelled USING (instance)) AS v WHERE v.variable = child;
