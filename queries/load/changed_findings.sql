-- The variables whose findings `write_findings.sql` changed.
-- Returns: (variable)
SELECT variable FROM finding_change;
