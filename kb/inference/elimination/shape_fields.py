"""Where each field stands in the *shape* of a bucket, the row of integers that the engines read.

From SIZES on come the size of each axis, and then each operand's stride along each axis: inputs first, and
outputs after them.
"""

AXES, ELIMINATED, OPERATOR, INPUTS, OUTPUTS, SIZES = range(6)
