"""The operators of `com.microsoft`, by family."""

MICROSOFT = "com.microsoft"
