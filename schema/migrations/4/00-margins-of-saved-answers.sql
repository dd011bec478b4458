-- Saved answers gain their margins. That of an approximate one was not kept, and stays unknown.
ALTER TABLE posterior ADD COLUMN margin DOUBLE;
UPDATE posterior SET margin = 0 WHERE exact;
