from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Int: TypeAlias = int
Bits: TypeAlias = int
IntView: TypeAlias = NDArray[np.int64]
FloatView: TypeAlias = NDArray[np.float64]
BoolView: TypeAlias = NDArray[np.bool_]
ByteView: TypeAlias = NDArray[np.uint8]
Row: TypeAlias = Any
IntRow: TypeAlias = Any
Void: TypeAlias = None

FE_UNDERFLOW: int
FE_OVERFLOW: int

def feclearexcept(flags: int, /) -> int: ...
def fetestexcept(flags: int, /) -> int: ...
