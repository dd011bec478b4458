-- Numeric attributes.
CREATE TABLE density (definition INTEGER, family VARCHAR, numbers VARCHAR);
CREATE TABLE density_cell (definition INTEGER, cell INTEGER, density_row INTEGER, term VARCHAR, value DOUBLE);
