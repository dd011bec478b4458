-- Every variable of the ground network.
-- Returns: (variable, attribute, instance, component, cpt)
SELECT variable, attribute, instance, component, cpt FROM variable;
