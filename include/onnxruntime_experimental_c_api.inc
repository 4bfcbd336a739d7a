/* The experimental functions, one line each:
 *
 *     ORT_EXPERIMENTAL_API(first API version, result type, <Struct>_<Name>, parameters...)
 *
 * A line gives the name "<Struct>_<Name>_SinceV<version>", whose signature never changes. Whoever includes this file
 * defines the macro first, so there is no include guard. */

/* Writes 12345, to show that the lookup works. */
ORT_EXPERIMENTAL_API(28, OrtStatusPtr, OrtApi_ExperimentalApiTest, PYORT_OUT int64_t* out)

/* Traces an address to the live block that it lies in. `block` is NULL if none of pyort's allocators has one. */
ORT_EXPERIMENTAL_API(32, OrtStatusPtr, OrtApi_FindAllocation, const void* address, PYORT_OUT void** block,
                     PYORT_OUT size_t* size, PYORT_OUT size_t* offset)

/* Hits, Misses, Generations, PooledBytes, CapturedGraphs and Replays of the session's captured graphs. */
ORT_EXPERIMENTAL_API(32, OrtStatusPtr, OrtApi_SessionGetBufferPoolStats, const OrtSession* session,
                     PYORT_OUT OrtKeyValuePairs** out)
