# The build generates this extension module from include/, with tools/generator.
from typing import Any

ffi: Any
lib: Any
