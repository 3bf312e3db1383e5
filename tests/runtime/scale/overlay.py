import numpy as np

from pynq_cpsos.runtime.overlay import Overlay

from .spec import KERNEL


class ScaleOverlay(Overlay):
    def __init__(self, backend="auto", xclbin=None, kernel=KERNEL, **limits):
        super().__init__(kernel, backend, xclbin, **limits)

    def scale_add(self, factor, x, y):
        result = np.empty_like(x)
        step = self._rows_per_launch(3 * x.itemsize)
        chunks = (slice(start, start + step) for start in range(0, len(x), step))
        self._launch_all((x[chunk], y[chunk], result[chunk], len(x[chunk]), factor) for chunk in chunks)
        return result
