"""Another path to the package's public names. `Session` is the class that libraries test for."""

from pyort import *  # noqa: F403
from pyort import InferenceSession

Session = InferenceSession
