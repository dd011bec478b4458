-- Keep only the distinct rows of a table of cases, as the table $kept.
DROP TABLE coded_case;
ALTER TABLE distinct_case RENAME TO $kept;
