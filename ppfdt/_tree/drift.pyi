import numpy as np

WINDOW: np.dtype
