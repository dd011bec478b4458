-- The instances of some components, each by its first variable, and the variables whose table is not the usual one.
-- Fields:  scope, a condition on `component`; unusual, a condition on `attribute` and `cpt`
-- Returns: (variable, attribute, instance, component, cpt)
SELECT variable, attribute, instance, component, cpt FROM variable WHERE {scope} AND ({unusual});
