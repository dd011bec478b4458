-- Returns: (step, population, kind, members); a kind is a distinct reading of one population, numbered from 0
SELECT step, population, dense_rank() OVER (ORDER BY population, reading) - 1 AS kind, members FROM tally ORDER BY ALL;
