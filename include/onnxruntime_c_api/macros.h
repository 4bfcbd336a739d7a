/* The macros of onnxruntime_c_api.h. Include that file, not this one. */
#pragma once

/* What a parameter is for. These expand to nothing; pyort's build reads them to generate its argument checks.
 * A parameter without any of them is read by the callee and must not be NULL. */
#define PYORT_OUT           /* written by the callee */
#define PYORT_INOUT         /* read and written by the callee */
#define PYORT_OPTIONAL      /* may be NULL */
#define PYORT_COUNT(length) /* an array of `length` elements, which may be NULL if it is empty */
#define PYORT_BYTES(length) /* a buffer of `length` bytes, which may be NULL if it is empty */
#define PYORT_MAY_GIVE_NULL /* NULL may be written on success */
#define PYORT_FREES         /* the call ends the life of this handle */

/* The members that follow exist from this API version on. */
#define PYORT_SINCE(version)

/* A member of a struct that points to a function. */
#define PYORT_FUNCTION(RESULT, NAME, ...) RESULT(ORT_API_CALL* NAME)(__VA_ARGS__)

/* A named type of pointer to function. */
#define PYORT_CALLBACK(RESULT, NAME, ...) typedef RESULT(ORT_API_CALL* NAME)(__VA_ARGS__)

/* Everything below has the name and meaning that programs written for ONNX Runtime rely on. */

#define ORT_API_CALL
#define ORT_EXPORT
#define ORT_MUST_USE_RESULT __attribute__((warn_unused_result))
#define ORT_ALL_ARGS_NONNULL __attribute__((nonnull))

#ifdef __cplusplus
#define NO_EXCEPTION noexcept
#else
#define NO_EXCEPTION
#endif

/* Paths are bytes. */
#define ORTCHAR_T char
#ifndef ORT_TSTR
#define ORT_TSTR(text) text
#define ORT_TSTR_ON_MACRO(text) text
#endif
#define ORT_FILE ORT_TSTR_ON_MACRO(__FILE__)

#define ORT_RUNTIME_CLASS(NAME) typedef struct Ort##NAME Ort##NAME
#define ORT_CLASS_RELEASE(NAME) PYORT_FUNCTION(void, Release##NAME, PYORT_OPTIONAL PYORT_FREES Ort##NAME* input)

/* Members of a table. */
#define ORT_API2_STATUS(NAME, ...) PYORT_FUNCTION(OrtStatusPtr, NAME, __VA_ARGS__) NO_EXCEPTION
#define ORT_API_T(RESULT, NAME, ...) PYORT_FUNCTION(RESULT, NAME, __VA_ARGS__) NO_EXCEPTION

/* Free functions. */
#define ORT_API(RESULT, NAME, ...) RESULT ORT_API_CALL NAME(__VA_ARGS__) NO_EXCEPTION
#define ORT_API_STATUS_IMPL(NAME, ...) ORT_API(OrtStatusPtr, NAME, __VA_ARGS__)
#define ORT_API_STATUS(NAME, ...) ORT_API_STATUS_IMPL(NAME, __VA_ARGS__) ORT_MUST_USE_RESULT

/* Microsoft's source annotations, which portable callers put on their own callbacks. */
#define _Check_return_
#define _Frees_ptr_opt_
#define _In_
#define _In_opt_
#define _In_opt_z_
#define _In_reads_(length)
#define _In_reads_bytes_(length)
#define _In_reads_opt_(length)
#define _In_z_
#define _Inout_
#define _Inout_opt_
#define _Inout_updates_(length)
#define _Inout_updates_all_(length)
#define _Out_
#define _Out_opt_
#define _Out_writes_(length)
#define _Out_writes_all_(length)
#define _Out_writes_bytes_(length)
#define _Out_writes_bytes_all_(length)
#define _Out_writes_opt_(length)
#define _Outptr_
#define _Outptr_opt_
#define _Outptr_result_buffer_(length)
#define _Outptr_result_buffer_maybenull_(length)
#define _Outptr_result_maybenull_
#define _Outptr_result_maybenull_z_
#define _Ret_maybenull_
#define _Ret_notnull_
#define _Return_type_success_(condition)
#define _Success_(condition)
