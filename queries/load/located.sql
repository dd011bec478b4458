-- The instances that the staged rows name.
SELECT instance FROM located;
