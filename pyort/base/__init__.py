"""This package holds what every other layer needs: errors, logging, cancellation, interrupts and fork safety."""

# Clients parse this to pick an API version, so it is ONNX Runtime's release and not pyort's own.
ORT_VERSION = "1.32.0"
