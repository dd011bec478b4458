-- How long after the beginning of its step each staged row with a date is.
-- Returns: (source, row, seconds), in order
SELECT source, row, seconds FROM located WHERE seconds >= 0 ORDER BY source, row;
