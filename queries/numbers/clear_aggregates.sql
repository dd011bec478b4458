-- Drop the values of the aggregates.
-- Reads:   number_aggregate, instance
-- Writes:  computed
DELETE FROM computed USING instance, number_aggregate AS a
WHERE instance.instance = computed.instance AND a.class = instance.class AND a.name = computed.name;
