"""The operators of `com.microsoft`, by family."""
