-- Move the gates that a write has kept, and their arcs, to the components that their owners now have.
-- Reads:   touched, placement
-- Writes:  variable, arc
UPDATE variable SET component = p.component
FROM (FROM placement SEMI JOIN touched USING (component)) AS p
WHERE ~variable.instance = p.instance AND variable.component <> p.component;
UPDATE arc SET component = v.component
FROM (FROM variable SEMI JOIN touched USING (component) WHERE is_gate(cpt)) AS v
WHERE v.variable = child AND arc.component <> v.component;
