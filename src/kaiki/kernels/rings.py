"""The loops of `numerics/rings.py`, compiled for long tables."""

from kaiki.kernels.simd import compiled
from kaiki.numerics import rings

rotate_rings = compiled()(rings.rotate_rings)
count_rows = compiled()(rings.count_rows)
