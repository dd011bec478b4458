-- Drop the tables of the partition $shapes that no message in $messages has.
DELETE FROM $shapes WHERE (step, tame, shape) NOT IN (SELECT DISTINCT step, tame, shape FROM $messages);
