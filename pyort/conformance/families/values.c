/* Tensors, strings, sequences and maps. */
#include "conformance.h"

static OrtStatus* try_wrap(void* data, size_t size, const int64_t* shape, size_t rank, ONNXTensorElementDataType type) {
    OrtValue* tensor;
    return api->CreateTensorWithDataAsOrtValue(cpu_memory(), data, size, shape, rank, type, &tensor);
}

static OrtValue* part_of(const OrtValue* value, int index) {
    return GET(OrtValue*, api->GetValue, value, index, default_allocator());
}

static const char* text_at(const OrtValue* tensor, size_t index) {
    size_t length = GET(size_t, api->GetStringTensorElementLength, tensor, index);
    char* text = calloc(length + 1, 1);
    OK(api->GetStringTensorElement(tensor, length, index, text));
    return text;
}

ABI(a_tensor_wraps_the_callers_memory) {
    int32_t data[8] = {1, 2, 3, 4, 5, 6};
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), data, sizeof data, SHAPE(2, 3),
                           ELEMENT(INT32));
    CHECK(GET(int, api->IsTensor, tensor) == 1 && GET(int, api->HasValue, tensor) == 1);
    CHECK(GET(enum ONNXType, api->GetValueType, tensor) == ONNX_TYPE_TENSOR);
    CHECK(GET(void*, api->GetTensorMutableData, tensor) == data);
    CHECK(GET(const void*, api->GetTensorData, tensor) == data);
    CHECK(GET(size_t, api->GetTensorSizeInBytes, tensor) == 24);
    const OrtMemoryInfo* info = GET(const OrtMemoryInfo*, api->GetTensorMemoryInfo, tensor);
    CHECK(GET(int, api->CompareMemoryInfo, info, cpu_memory()) == 0);
    api->ReleaseValue(tensor);
    CHECK(data[5] == 6);
}

static void check_size_of_five(ONNXTensorElementDataType type, size_t size) {
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorAsOrtValue, default_allocator(), SHAPE(5), type);
    OrtTensorTypeAndShapeInfo* info = GET(OrtTensorTypeAndShapeInfo*, api->GetTensorTypeAndShape, tensor);
    CHECK(GET(ONNXTensorElementDataType, api->GetTensorElementType, info) == type);
    CHECK(GET(size_t, api->GetTensorSizeInBytes, tensor) == size);
    OK(try_wrap(data_of(tensor), size, SHAPE(5), type));
    FAILS(ORT_INVALID_ARGUMENT, try_wrap(data_of(tensor), size - 1, SHAPE(5), type));
}

ABI(each_element_type_has_its_number_and_size) {
    static const struct {
        ONNXTensorElementDataType type;
        size_t size_of_five;
    } types[] = {
        {ELEMENT(FLOAT), 20},    {ELEMENT(UINT8), 5},          {ELEMENT(INT8), 5},           {ELEMENT(UINT16), 10},
        {ELEMENT(INT16), 10},    {ELEMENT(INT32), 20},         {ELEMENT(INT64), 40},         {ELEMENT(BOOL), 5},
        {ELEMENT(FLOAT16), 10},  {ELEMENT(DOUBLE), 40},        {ELEMENT(UINT32), 20},        {ELEMENT(UINT64), 40},
        {ELEMENT(BFLOAT16), 10}, {ELEMENT(FLOAT8E4M3FN), 5},   {ELEMENT(FLOAT8E5M2), 5},     {ELEMENT(UINT4), 3},
        {ELEMENT(INT4), 3},      {ELEMENT(FLOAT8E4M3FNUZ), 5}, {ELEMENT(FLOAT8E5M2FNUZ), 5},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) check_size_of_five(types[i].type, types[i].size_of_five);
}

#if ORT_API_VERSION >= 32
ABI(the_types_that_onnx_files_number_differently) {
    needs_version(32);
    check_size_of_five(ELEMENT(UINT2), 2);
    check_size_of_five(ELEMENT(INT2), 2);
    check_size_of_five(ELEMENT(FLOAT8E8M0), 5);
}
#endif

ABI(scalars_and_empty_tensors) {
    OrtValue* scalar = FLOATS(SCALAR, 7);
    HAS_SHAPE(scalar, SCALAR);
    HOLDS(float, scalar, 7);
    OrtValue* empty = GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), NULL, 0, SHAPE(3, 0),
                          ELEMENT(FLOAT));
    HAS_SHAPE(empty, SHAPE(3, 0));
    CHECK(GET(size_t, api->GetTensorSizeInBytes, empty) == 0 && !data_of(empty));
}

ABI(impossible_tensors_are_refused) {
    float data[4];
    OrtValue* tensor;
    FAILS(ORT_INVALID_ARGUMENT, try_wrap(data, sizeof data, SHAPE(-1, 4), ELEMENT(FLOAT)));
    FAILS(ANY_ERROR, try_wrap(data, sizeof data, SHAPE(INT64_MAX, 4), ELEMENT(FLOAT)));
    FAILS(ANY_ERROR, try_wrap(data, sizeof data, SHAPE(4), ELEMENT(UNDEFINED)));
    FAILS(ANY_ERROR, api->CreateTensorAsOrtValue(default_allocator(), SHAPE(2, -1), ELEMENT(FLOAT), &tensor));
}

ABI(a_tensor_returns_its_memory_to_the_callers_allocator) {
    CountingAllocator allocator = counting_allocator();
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorAsOrtValue, &allocator.base, SHAPE(100), ELEMENT(FLOAT));
    CHECK(data_of(tensor) == allocator.last && allocator.allocations == 1 && allocator.frees == 0);
    api->ReleaseValue(tensor);
    CHECK(allocator.frees == 1);
}

ABI(a_deleter_frees_the_data_with_the_tensor) {
    CountingAllocator deleter = counting_allocator();
    void* data = malloc(16);
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorWithDataAndDeleterAsOrtValue, &deleter.base, data, 16, SHAPE(4),
                           ELEMENT(FLOAT));
    CHECK(data_of(tensor) == data && deleter.frees == 0);
    api->ReleaseValue(tensor);
    CHECK(deleter.allocations == 0 && deleter.frees == 1);
}

ABI(an_element_has_an_address) {
    OrtValue* tensor = INT64S(SHAPE(2, 3), 0, 1, 2, 3, 4, 5);
    void* element;
    CHECK(GET(void*, api->TensorAt, tensor, SHAPE(1, 2)) == (int64_t*)data_of(tensor) + 5);
    FAILS(ORT_INVALID_ARGUMENT, api->TensorAt(tensor, SHAPE(0, 3), &element));
    FAILS(ORT_INVALID_ARGUMENT, api->TensorAt(tensor, SHAPE(-1, 0), &element));
    FAILS(ORT_INVALID_ARGUMENT, api->TensorAt(tensor, SHAPE(1), &element));
    FAILS(ORT_INVALID_ARGUMENT, api->TensorAt(STRINGS(SHAPE(1), "a"), SHAPE(0), &element));
}

ABI(strings_are_read_together) {
    OrtValue* tensor = STRINGS(SHAPE(2, 2), "ab", "", "\xc3\xa9", "\xff");
    char content[] = "#######";
    size_t offsets[4], size;
    CHECK(GET(size_t, api->GetStringTensorDataLength, tensor) == 5);
    FAILS(ANY_ERROR, api->GetStringTensorContent(tensor, content, 4, offsets, 4));
    FAILS(ANY_ERROR, api->GetStringTensorContent(tensor, content, 5, offsets, 3));
    OK(api->GetStringTensorContent(tensor, content, 7, offsets, 4));
    SAME_TEXT(content, "ab\xc3\xa9\xff##");
    CHECK(offsets[0] == 0 && offsets[1] == 2 && offsets[2] == 2 && offsets[3] == 4);
    FAILS(ORT_INVALID_ARGUMENT, api->FillStringTensor(tensor, NAMES("too", "few"), 2));
    FAILS(ORT_INVALID_ARGUMENT, api->GetTensorSizeInBytes(tensor, &size));
    FAILS(ANY_ERROR, api->GetStringTensorDataLength(FLOATS(SHAPE(1), 1), &size));
}

ABI(strings_are_read_and_written_one_by_one) {
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorAsOrtValue, default_allocator(), SHAPE(2), ELEMENT(STRING));
    char text[] = "second";
    size_t length;
    OK(api->FillStringTensorElement(tensor, text, 1));
    text[0] = 'x';
    SAME_TEXT(text_at(tensor, 0), "");
    SAME_TEXT(text_at(tensor, 1), "second");
    FAILS(ANY_ERROR, api->GetStringTensorElement(tensor, 5, 1, text));
    FAILS(ORT_INVALID_ARGUMENT, api->FillStringTensorElement(tensor, "third", 2));
    FAILS(ORT_INVALID_ARGUMENT, api->GetStringTensorElementLength(tensor, 2, &length));
}

ABI(strings_are_written_through_buffers) {
    OrtValue* tensor = STRINGS(SHAPE(3), "a", "kept", "shortened");
    char* first = GET(char*, api->GetResizedStringTensorElementBuffer, tensor, 0, 3);
    GET(char*, api->GetResizedStringTensorElementBuffer, tensor, 2, 5);
    memcpy(first, "x\0z", 3);
    CHECK(GET(size_t, api->GetStringTensorDataLength, tensor) == 12 && memcmp(text_at(tensor, 0), "x\0z", 3) == 0);
    SAME_TEXT(text_at(tensor, 1), "kept");
    SAME_TEXT(text_at(tensor, 2), "short");
}

ABI(a_string_buffer_stays_writable_after_the_tensor_is_read) {
    OrtValue* tensor = STRINGS(SHAPE(2), "", "");
    char* buffer = GET(char*, api->GetResizedStringTensorElementBuffer, tensor, 0, 3);
    OK(api->FillStringTensorElement(tensor, "other", 1));
    CHECK(GET(size_t, api->GetStringTensorElementLength, tensor, 0) == 3);
    memcpy(buffer, "abc", 3);
    SAME_TEXT(text_at(tensor, 0), "abc");
    OK(api->FillStringTensorElement(tensor, "replaced", 0));
    SAME_TEXT(text_at(tensor, 0), "replaced");
    GET(char*, api->GetResizedStringTensorElementBuffer, tensor, 1, 2);
    OK(api->FillStringTensor(tensor, NAMES("all", "new"), 2));
    SAME_TEXT(text_at(tensor, 1), "new");
}

/* Some bindings ask for the data before they look at the type. */
ABI(a_string_tensor_has_data) {
    OrtValue* tensor = STRINGS(SHAPE(2), "a", "b");
    CHECK(data_of(tensor) && data_of(tensor) == GET(const void*, api->GetTensorData, tensor));
    SAME_TEXT(text_at(tensor, 1), "b");
}

ABI(a_sequence_keeps_its_tensors) {
    OrtValue *first = FLOATS(SHAPE(1), 1), *second = FLOATS(SHAPE(2), 2, 3), *part;
    OrtValue* sequence = GET(OrtValue*, api->CreateValue, VALUES(first, second), 2, ONNX_TYPE_SEQUENCE);
    api->ReleaseValue(first);
    api->ReleaseValue(second);
    CHECK(GET(enum ONNXType, api->GetValueType, sequence) == ONNX_TYPE_SEQUENCE);
    CHECK(!GET(int, api->IsTensor, sequence) && GET(size_t, api->GetValueCount, sequence) == 2);
    memset(data_of(part_of(sequence, 1)), 0, 8); /* a part is a copy */
    part = part_of(sequence, 1);
    api->ReleaseValue(sequence);
    HOLDS(float, part, 2, 3);
}

ABI(a_part_is_copied_with_the_callers_allocator) {
    CountingAllocator allocator = counting_allocator();
    OrtValue* sequence = GET(OrtValue*, api->CreateValue, VALUES(FLOATS(SHAPE(1), 1)), 1, ONNX_TYPE_SEQUENCE);
    OrtValue* part = GET(OrtValue*, api->GetValue, sequence, 0, &allocator.base);
    CHECK(data_of(part) == allocator.last);
    api->ReleaseValue(part);
    CHECK(allocator.frees == allocator.allocations);
}

ABI(a_map_is_ordered_by_key) {
    OrtValue* map = GET(OrtValue*, api->CreateValue, VALUES(INT64S(SHAPE(3), 30, 10, 20), FLOATS(SHAPE(3), 3, 1, 2)), 2,
                        ONNX_TYPE_MAP);
    CHECK(GET(enum ONNXType, api->GetValueType, map) == ONNX_TYPE_MAP && GET(size_t, api->GetValueCount, map) == 2);
    HOLDS(int64_t, part_of(map, 0), 10, 20, 30);
    HOLDS(float, part_of(map, 1), 1, 2, 3);
    OrtValue* maps = GET(OrtValue*, api->CreateValue, VALUES(map, map), 2, ONNX_TYPE_SEQUENCE);
    HOLDS(float, part_of(part_of(maps, 1), 1), 1, 2, 3);
}

ABI(a_map_may_hold_strings) {
    OrtValue* map = GET(OrtValue*, api->CreateValue,
                        VALUES(STRINGS(SHAPE(3), "b", "B", "b"), STRINGS(SHAPE(3), "first", "upper", "repeated")), 2,
                        ONNX_TYPE_MAP);
    HAS_SHAPE(part_of(map, 0), SHAPE(2));
    SAME_TEXT(text_at(part_of(map, 0), 0), "B");
    SAME_TEXT(text_at(part_of(map, 1), 1), "first");
}

ABI(impossible_collections_are_refused) {
    OrtValue *floats = FLOATS(SHAPE(1), 1), *integers = INT64S(SHAPE(2), 1, 2), *value;
    size_t count;
    FAILS(ANY_ERROR, api->CreateValue(VALUES(floats), 0, ONNX_TYPE_SEQUENCE, &value));
    FAILS(ANY_ERROR, api->CreateValue(VALUES(floats, integers), 2, ONNX_TYPE_SEQUENCE, &value));
    FAILS(ANY_ERROR, api->CreateValue(VALUES(integers, floats), 2, ONNX_TYPE_MAP, &value));
    FAILS(ANY_ERROR, api->CreateValue(VALUES(floats, floats), 2, ONNX_TYPE_MAP, &value));
    FAILS(ANY_ERROR, api->CreateValue(VALUES(floats), 1, ONNX_TYPE_TENSOR, &value));
    FAILS(ANY_ERROR, api->GetValueCount(floats, &count));
    OrtValue* sequence = GET(OrtValue*, api->CreateValue, VALUES(floats), 1, ONNX_TYPE_SEQUENCE);
    FAILS(ANY_ERROR, api->GetValue(sequence, 1, default_allocator(), &value));
}

ABI(a_sequence_may_hold_tensors_of_different_shapes) {
    OrtValue* sequence = GET(OrtValue*, api->CreateValue, VALUES(STRINGS(SHAPE(1, 1), "a"), STRINGS(SCALAR, "b")), 2,
                             ONNX_TYPE_SEQUENCE);
    HAS_SHAPE(part_of(sequence, 0), SHAPE(1, 1));
    SAME_TEXT(text_at(part_of(sequence, 1), 0), "b");
}

ABI(an_unregistered_opaque_type_is_refused) {
    OrtValue* value;
    int64_t container = 0;
    FAILS(ORT_FAIL, api->CreateOpaqueValue("com.example", "Thing", &container, sizeof container, &value));
    FAILS(ORT_FAIL, api->GetOpaqueValue("com.example", "Thing", FLOATS(SCALAR, 1), &container, sizeof container));
}

PYORT(data_that_is_not_there_is_refused) {
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "NULL", try_wrap(NULL, 4, SHAPE(1), ELEMENT(FLOAT)));
}
