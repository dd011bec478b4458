-- The instances whose variables have some tables, now or in a past era.
-- Reads:   variable, past_table, wanted(cpt)
-- Returns: (user, cpt), in order of instance; the user is the instance or its era
SELECT user, cpt FROM (SELECT instance, instance AS user, cpt FROM variable UNION ALL SELECT DISTINCT instance, era, cpt FROM past_table)
SEMI JOIN wanted USING (cpt) ORDER BY instance, user DESC;
