"""Values that fit a schema, and values on each side of its constraints.

The validator confirms each one, and the same `rng` state gives the same values.
"""

from skillc.core.samples.boundaries import Boundary, boundaries
from skillc.core.samples.messages import sample_arguments, sample_reply
from skillc.core.samples.values import NoSampleError, sample

__all__ = ["Boundary", "NoSampleError", "boundaries", "sample", "sample_arguments", "sample_reply"]
