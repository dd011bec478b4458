-- Every arc of the ground network.
-- Returns: (child, position, parent, conversion)
SELECT child, position, parent, conversion FROM arc;
