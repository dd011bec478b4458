-- The attributes that have a finding somewhere.
-- Returns: (attribute)
SELECT DISTINCT attribute FROM variable SEMI JOIN all_finding USING (variable);
