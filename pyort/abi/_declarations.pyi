# The build generates this module from include/, with tools/generator.

API_VERSION: int
HANDLE_KINDS: tuple[str, ...]
CALLBACKS: tuple[str, ...]
NATIVE_SLOTS: tuple[str, ...]  # written in C, in capi/
ENUMS: dict[str, dict[str, int]]
MEMBERS_SINCE: dict[str, dict[str, int]]  # struct -> member -> the API version that added it

# "Table.Slot" -> the result's base type and pointer depth, and the parameters in the form of `signatures.Parameter`.
SLOTS: dict[str, tuple[str, int, tuple[tuple[str, str, int, tuple[str, ...], str], ...]]]
