-- The tables of the messages in the partition $shapes, at one $step and $tame.
-- Returns: (shape, log_p), in order of shape and cell
SELECT shape, log_p FROM $shapes WHERE step = $step AND tame = $tame ORDER BY shape, cell;
