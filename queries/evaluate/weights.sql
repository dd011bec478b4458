-- Whether the weights of a table of cases are counts.
-- Reads:   coded_case(times)
-- Returns: (are_whole, total), in one row
SELECT coalesce(bool_and(times = round(times)), true) AS are_whole, coalesce(fsum(times), 0) AS total FROM coded_case;
