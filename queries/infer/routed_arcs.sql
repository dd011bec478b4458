-- The arcs of some components that pass through a slot. The others follow from an instance's class.
-- Fields:  scope, a condition on `component`; routed, a condition on `chain`
-- Returns: (child, chain, parent, conversion)
SELECT child, chain, parent, conversion FROM arc WHERE {scope} AND {routed};
