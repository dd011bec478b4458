-- Whether a static finding on one of `wanted(attribute)` has no measurement.
-- Returns: one such row, or none
SELECT variable FROM finding JOIN variable USING (variable) SEMI JOIN wanted USING (attribute) WHERE measurement IS NULL LIMIT 1;
