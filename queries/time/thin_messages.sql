-- Drop from the partition $messages those before step $last - 1 that are not checkpoints.
DELETE FROM $messages WHERE tame = $tame AND step < $last - 1 AND step % $spacing <> 0;
