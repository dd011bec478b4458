-- Store those of the tables in `new(shape, cell, log_p)` that the partition $shapes lacks at one $step and $tame.
INSERT INTO $shapes
SELECT $step, $tame, shape, cell, log_p FROM new ANTI JOIN (FROM $shapes WHERE step = $step AND tame = $tame) USING (shape);
