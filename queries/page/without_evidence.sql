-- Hides all evidence from this connection, and all that was computed from it. A temporary view goes before a table.
-- The stored actions stay, since they are a part of the world.
-- Fields:  the database in use
USE {base};
CREATE TEMP VIEW finding AS FROM {base}.main.finding WHERE false;
CREATE TEMP VIEW all_finding AS FROM {base}.main.finding WHERE false;
CREATE TEMP VIEW all_message AS FROM {base}.main.all_message WHERE false;
CREATE TEMP VIEW part AS FROM {base}.main.part WHERE false;
CREATE TEMP VIEW conflict AS FROM {base}.main.conflict WHERE false;
