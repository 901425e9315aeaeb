"""Values that fit a schema, and values on each side of its constraints.

The judge confirms every verdict, and the same `rng` state gives the same values.
"""

from skillc.effects.samples.boundaries import Boundary, boundaries
from skillc.effects.samples.messages import sample_arguments, sample_reply
from skillc.effects.samples.values import NoSample, sample

__all__ = ["Boundary", "NoSample", "boundaries", "sample", "sample_arguments", "sample_reply"]
