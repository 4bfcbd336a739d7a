"""A real folder, because clients look for libonnxruntime.so in it."""

import sys

from pyort.api.alias import stand_in

stand_in(sys.modules[__name__], "pyort.capi")
