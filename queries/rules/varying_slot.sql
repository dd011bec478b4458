-- Each link of a slot, with the steps at which it holds.
-- Fields:  name; stated, whether to read only the links that tables gave
-- Returns: (c0, c1, first_step, last_step)
SELECT instance AS c0, target AS c1, first_step, last_step FROM timed_link WHERE slot = {name} AND NOT (derived AND {stated})
