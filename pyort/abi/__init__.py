"""This package is the C face: handles, argument glue and the slots that libonnxruntime.so calls."""
