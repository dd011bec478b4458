-- The declarations of `logistic` and `ordinal` attributes.
-- Reads:   current_additive
-- Returns: (class, name, the attributes that have it, link, inputs, written effects, current effects)
SELECT declarer, name, list(attribute ORDER BY attribute) AS attributes, link, inputs, written, effects
FROM current_additive GROUP BY ALL ORDER BY attributes;
