"""Values that fit a schema, and values on each side of its constraints.

The validator confirms each one, and the same `rng` state gives the same values.
"""

from skillc.samples.boundaries import Boundary, boundaries
from skillc.samples.messages import sample_arguments, sample_reply
from skillc.samples.values import NoSampleError, sample

__all__ = ["Boundary", "NoSampleError", "boundaries", "sample", "sample_arguments", "sample_reply"]
