-- Drop from a $partition of messages or of shapes those before step $last - 1 that are not checkpoints.
DELETE FROM $partition WHERE tame = $tame AND step < $last - 1 AND step % $spacing <> 0;
