-- A finding keeps the number that was given. Those of earlier formats have only their intervals.
ALTER TABLE $finding ADD COLUMN measurement DOUBLE;
