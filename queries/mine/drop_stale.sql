-- Drop the matches, patterns and cached factors that no longer stand for what is stored.
-- Reads:   table_digest, instance_digest
DELETE FROM match WHERE match IN (SELECT match FROM match ANTI JOIN instance_digest USING (instance, digest));
DELETE FROM pattern WHERE pattern NOT IN (SELECT pattern FROM match);
DELETE FROM cached_factor
WHERE (pattern IS NOT NULL AND pattern NOT IN (SELECT pattern FROM pattern))
    OR key IN (
        SELECT key FROM (SELECT key, unnest(sources) AS digest FROM cached_factor) ANTI JOIN table_digest USING (digest)
    );
