/* The experimental functions, one line each:
 *
 *     ORT_EXPERIMENTAL_API(first API version, result type, <Struct>_<Name>, parameters...)
 *
 * A line gives the name "<Struct>_<Name>_SinceV<version>", whose signature never changes. Whoever includes this file
 * defines the macro first, so there is no include guard. */

/* Writes 12345, to show that the lookup works. */
ORT_EXPERIMENTAL_API(28, OrtStatusPtr, OrtApi_ExperimentalApiTest, PYORT_OUT int64_t* out)
