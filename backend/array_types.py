"""NumPy array type aliases."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type BoolArray = NDArray[np.bool_]
type UInt8Array = NDArray[np.uint8]
type IndexArray = NDArray[np.integer]
