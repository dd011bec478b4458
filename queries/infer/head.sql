-- What every query needs to know first.
-- Returns: one row: the digest of the catalog, the clock, whether there are conflicts, shared tables and patterns,
--          the number of instances, whether any changes over time, and whether there are actions
SELECT
    model_digest || coalesce(rules_revision, 0), start, step, (SELECT count(*) > 0 FROM conflict), (SELECT count(*) > 0 FROM cached_factor),
    (SELECT count(*) > 0 FROM pattern), (SELECT count(*) FROM instance), (SELECT count(*) > 0 FROM span), (SELECT count(*) > 0 FROM action)
FROM prmkb;
