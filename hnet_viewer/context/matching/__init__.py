"""Template matching on a compiled field, invariant to translation, scale and rotation.

The paper does not specify recognition; this package is an extension of it. Points and vectors
are complex numbers x + iy, so a pose is the similarity transform z = a·p + t with
a = scale·e^(i·angle).
"""

from hnet_viewer.context.matching.field_pyramid import SETTINGS, settling_time
from hnet_viewer.context.matching.matches import explained_away

__all__ = ["SETTINGS", "explained_away", "settling_time"]
