/* Sparse tensors. */
#include "conformance.h"

MODEL(product, <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g(sparse_tensor(float[2, 3]) x) =>
        (float[2, 1] y)
    <float[3, 1] w = {1, 10, 100}> { y = com.microsoft.SparseToDenseMatMul(x, w) })

static OrtValue* unfilled(ONNXTensorElementDataType type) {
    return GET(OrtValue*, api->CreateSparseTensorAsOrtValue, default_allocator(), SHAPE(2, 3), type);
}

static OrtValue* wrapping(float* values, const int64_t* shape, size_t rank) {
    return GET(OrtValue*, api->CreateSparseTensorWithValuesAsOrtValue, cpu_memory(), values, SHAPE(2, 3), shape, rank,
               ELEMENT(FLOAT));
}

static const void* indices_of(OrtValue* sparse, enum OrtSparseIndicesFormat which, size_t expected) {
    size_t count;
    const void* indices = GET(const void*, api->GetSparseTensorIndices, sparse, which, &count);
    CHECK(count == expected &&
          GET(size_t, api->GetTensorShapeElementCount,
              GET(OrtTensorTypeAndShapeInfo*, api->GetSparseTensorIndicesTypeShape, sparse, which)) == count);
    return indices;
}

ABI(a_filled_tensor_holds_copies) {
    float values[] = {1, 2};
    OrtValue *coo = unfilled(ELEMENT(FLOAT)), *csr = unfilled(ELEMENT(FLOAT)), *blocks = unfilled(ELEMENT(FLOAT));
    CHECK(GET(OrtSparseFormat, api->GetSparseTensorFormat, coo) == ORT_SPARSE_UNDEFINED);
    OK(api->FillSparseTensorCoo(coo, cpu_memory(), SHAPE(2), values, SHAPE(1, 5)));
    OK(api->FillSparseTensorCsr(csr, cpu_memory(), SHAPE(2), values, SHAPE(1, 2), SHAPE(0, 1, 2)));
    OK(api->FillSparseTensorBlockSparse(blocks, cpu_memory(), SHAPE(1, 1, 2), values, SHAPE(2, 2),
                                        (int32_t[]){0, 1, 1, 2}));
    values[1] = 0;
    CHECK(GET(int, api->IsSparseTensor, coo) && !GET(int, api->IsTensor, coo) &&
          GET(ONNXType, api->GetValueType, coo) == ONNX_TYPE_SPARSETENSOR);
    CHECK(((const float*)GET(const void*, api->GetSparseTensorValues, coo))[1] == 2);
    CHECK(GET(size_t, api->GetTensorShapeElementCount,
              GET(OrtTensorTypeAndShapeInfo*, api->GetSparseTensorValuesTypeAndShape, csr)) == 2);
    CHECK(GET(size_t, api->GetTensorShapeElementCount,
              GET(OrtTensorTypeAndShapeInfo*, api->GetTensorTypeAndShape, csr)) == 6);
    CHECK(((const int64_t*)indices_of(coo, ORT_SPARSE_COO_INDICES, 2))[1] == 5 &&
          ((const int64_t*)indices_of(csr, ORT_SPARSE_CSR_OUTER_INDICES, 3))[2] == 2);
    CHECK(((const int32_t*)indices_of(blocks, ORT_SPARSE_BLOCK_SPARSE_INDICES, 4))[3] == 2);
    FAILS(ANY_ERROR,
          api->FillSparseTensorCoo(unfilled(ELEMENT(FLOAT)), cpu_memory(), SHAPE(2), values, SHAPE(1, 2, 3)));
}

ABI(a_wrapping_tensor_shares_the_callers_memory_and_can_be_fed) {
    float values[] = {1, 2};
    int64_t places[] = {0, 1, 1, 2}, inner[] = {1, 2}, outer[] = {0, 1, 2};
    OrtValue *coo = wrapping(values, SHAPE(2)), *csr = wrapping(values, SHAPE(2)),
             *blocks = wrapping(values, SHAPE(1, 1, 2));
    OK(api->UseCooIndices(coo, places, 4));
    OK(api->UseCsrIndices(csr, inner, 2, outer, 3));
    OK(api->UseBlockSparseIndices(blocks, SHAPE(2, 2), (int32_t[]){0, 1, 1, 2}));
    CHECK(GET(const void*, api->GetSparseTensorValues, coo) == values &&
          indices_of(csr, ORT_SPARSE_CSR_INNER_INDICES, 2) == inner);
    HOLDS(float, run_xy(open_session(&product, NULL), coo), 10, 200);
    HOLDS(float, run_xy(open_session(&product, NULL), csr), 10, 200);
}

ABI(sparse_strings_are_read_like_dense_ones) {
    OrtValue* sparse = unfilled(ELEMENT(STRING));
    OK(api->FillSparseTensorCoo(sparse, cpu_memory(), SHAPE(2), NAMES("a", "bcd"), SHAPE(1, 5)));
    CHECK(GET(size_t, api->GetStringTensorDataLength, sparse) == 4 &&
          GET(size_t, api->GetStringTensorElementLength, sparse, 1) == 3);
}

PYORT(an_index_outside_the_shape_is_an_error) {
    OrtValue *sparse = unfilled(ELEMENT(FLOAT)), *y = NULL;
    OK(api->FillSparseTensorCoo(sparse, cpu_memory(), SHAPE(1), &(float){1}, SHAPE(6)));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "outside", try_xy(open_session(&product, NULL), NULL, sparse, &y));
}
