/* Types and shapes, of values and of a model's inputs. */
#include "conformance.h"

typedef OrtTensorTypeAndShapeInfo ShapeInfo;

MODEL(kinds, g(float16[batch, 3, ?] dense, float[] unranked, int8 scalar, seq(int64[n]) list, map(string, double) table,
               optional(seq(bool[2])) maybe) => (int8 y) { y = Identity(scalar) })
MODEL_PROTO(denoted, ir_version: 10 opset_import { version: 21 } graph {
    name: "g"
    node { op_type: "Neg" input: "x" output: "y" }
    input { name: "x" type { denotation: "IMAGE" tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } } }
    output { name: "y" type { tensor_type { elem_type: 1 } } }
})

enum { DENSE, UNRANKED, SCALAR_INPUT, LIST, TABLE, MAYBE };

/* The session is gone before the type is read. */
static OrtTypeInfo* input_type(const Model* model, size_t index) {
    OrtSession* session = open_session(model, NULL);
    OrtTypeInfo* type = GET(OrtTypeInfo*, api->SessionGetInputTypeInfo, session, index);
    api->ReleaseSession(session);
    return type;
}

static enum ONNXType kind_of(const OrtTypeInfo* type) { return GET(enum ONNXType, api->GetOnnxTypeFromTypeInfo, type); }

static const ShapeInfo* tensor_in(const OrtTypeInfo* type) {
    return GET(const ShapeInfo*, api->CastTypeInfoToTensorInfo, type);
}

static ONNXTensorElementDataType element_of(const ShapeInfo* info) {
    return GET(ONNXTensorElementDataType, api->GetTensorElementType, info);
}

static ShapeInfo* new_shape_info(void) {
    ShapeInfo* info;
    OK(api->CreateTensorTypeAndShapeInfo(&info));
    return info;
}

ABI(a_tensor_tells_its_type_and_shape) {
    OrtValue* tensor = INT64S(SHAPE(2, 1, 3), 1, 2, 3, 4, 5, 6);
    OrtTypeInfo* type = GET(OrtTypeInfo*, api->GetTypeInfo, tensor);
    ShapeInfo* own = GET(ShapeInfo*, api->GetTensorTypeAndShape, tensor);
    api->ReleaseValue(tensor);
    CHECK(kind_of(type) == ONNX_TYPE_TENSOR && tensor_in(type) == tensor_in(type));
    const ShapeInfo* both[] = {own, tensor_in(type)};
    for (int i = 0; i < 2; i++) {
        int64_t dims[] = {9, 9, 9, 9};
        CHECK(element_of(both[i]) == ELEMENT(INT64) && GET(size_t, api->GetDimensionsCount, both[i]) == 3);
        CHECK(GET(size_t, api->GetTensorShapeElementCount, both[i]) == 6);
        OK(api->GetDimensions(both[i], dims, 2));
        CHECK(dims[0] == 2 && dims[1] == 1 && dims[2] == 9);
        OK(api->GetDimensions(both[i], dims, 4));
        CHECK(dims[2] == 3 && dims[3] == 9);
    }
    api->ReleaseTensorTypeAndShapeInfo(own);
    api->ReleaseTypeInfo(type);
}

ABI(a_tensor_lends_its_shape) {
    ONNXTensorElementDataType element;
    const int64_t* dims;
    CHECK(GET(size_t, api->GetTensorElementTypeAndShapeDataReference, FLOATS(SHAPE(1, 2), 1, 2), &element, &dims) == 2);
    CHECK(element == ELEMENT(FLOAT) && dims[0] == 1 && dims[1] == 2);
    CHECK(GET(size_t, api->GetTensorElementTypeAndShapeDataReference, INT64S(SCALAR, 1), &element, &dims) == 0);
    CHECK(element == ELEMENT(INT64) && !dims);
}

ABI(an_open_dimension_is_minus_one_and_may_have_a_name) {
    const ShapeInfo* info = tensor_in(input_type(&kinds, DENSE));
    int64_t dims[3];
    const char* names[3];
    OK(api->GetDimensions(info, dims, 3));
    OK(api->GetSymbolicDimensions(info, names, 3));
    CHECK(element_of(info) == ELEMENT(FLOAT16) && dims[0] == -1 && dims[1] == 3 && dims[2] == -1);
    SAME_TEXT(names[0], "batch");
    SAME_TEXT(names[1], "");
    SAME_TEXT(names[2], "");
}

ABI(a_scalar_has_a_shape_and_an_unranked_tensor_has_none) {
    const ShapeInfo* scalar = tensor_in(input_type(&kinds, SCALAR_INPUT));
    const ShapeInfo* unranked = tensor_in(input_type(&kinds, UNRANKED));
    CHECK(api->TensorTypeAndShape_HasShape(scalar) && !api->TensorTypeAndShape_HasShape(unranked));
    CHECK(GET(size_t, api->GetDimensionsCount, scalar) == 0 && GET(size_t, api->GetDimensionsCount, unranked) == 0);
    CHECK(GET(size_t, api->GetTensorShapeElementCount, scalar) == 1);
}

ABI(an_open_shape_has_no_element_count) {
    size_t count = 0;
    OrtStatus* status = api->GetTensorShapeElementCount(tensor_in(input_type(&kinds, DENSE)), &count);
    CHECK(status || count == (size_t)-1); /* it depends on the release */
}

ABI(a_sequence_type_has_an_element_type) {
    OrtTypeInfo* type = input_type(&kinds, LIST);
    CHECK(kind_of(type) == ONNX_TYPE_SEQUENCE);
    const OrtSequenceTypeInfo* sequence = GET(const OrtSequenceTypeInfo*, api->CastTypeInfoToSequenceTypeInfo, type);
    OrtTypeInfo* element = GET(OrtTypeInfo*, api->GetSequenceElementType, sequence);
    api->ReleaseTypeInfo(type);
    CHECK(element_of(tensor_in(element)) == ELEMENT(INT64));
    api->ReleaseTypeInfo(element);
}

ABI(a_map_type_has_key_and_value_types) {
    OrtValue* value = GET(OrtValue*, api->CreateValue,
                          VALUES(STRINGS(SHAPE(1), "a"), new_tensor(ELEMENT(DOUBLE), SHAPE(1), (double[]){1})), 2,
                          ONNX_TYPE_MAP);
    OrtTypeInfo* types[] = {input_type(&kinds, TABLE), GET(OrtTypeInfo*, api->GetTypeInfo, value)};
    for (int i = 0; i < 2; i++) {
        CHECK(kind_of(types[i]) == ONNX_TYPE_MAP);
        const OrtMapTypeInfo* map = GET(const OrtMapTypeInfo*, api->CastTypeInfoToMapTypeInfo, types[i]);
        CHECK(GET(ONNXTensorElementDataType, api->GetMapKeyType, map) == ELEMENT(STRING));
        CHECK(element_of(tensor_in(GET(OrtTypeInfo*, api->GetMapValueType, map))) == ELEMENT(DOUBLE));
    }
}

ABI(an_optional_type_has_a_contained_type) {
    OrtTypeInfo* type = input_type(&kinds, MAYBE);
    CHECK(kind_of(type) == ONNX_TYPE_OPTIONAL);
    const OrtOptionalTypeInfo* optional = GET(const OrtOptionalTypeInfo*, api->CastTypeInfoToOptionalTypeInfo, type);
    CHECK(kind_of(GET(OrtTypeInfo*, api->GetOptionalContainedTypeInfo, optional)) == ONNX_TYPE_SEQUENCE);
}

ABI(a_cast_to_another_kind_gives_null) {
    OrtTypeInfo* tensor = input_type(&kinds, DENSE);
    CHECK(!tensor_in(input_type(&kinds, LIST)));
    CHECK(!GET(const OrtSequenceTypeInfo*, api->CastTypeInfoToSequenceTypeInfo, tensor));
    CHECK(!GET(const OrtMapTypeInfo*, api->CastTypeInfoToMapTypeInfo, tensor));
    CHECK(!GET(const OrtOptionalTypeInfo*, api->CastTypeInfoToOptionalTypeInfo, tensor));
}

ABI(a_sequence_value_has_a_type_but_no_shape) {
    OrtValue* sequence = GET(OrtValue*, api->CreateValue, VALUES(FLOATS(SHAPE(1), 1)), 1, ONNX_TYPE_SEQUENCE);
    const OrtSequenceTypeInfo* type = GET(const OrtSequenceTypeInfo*, api->CastTypeInfoToSequenceTypeInfo,
                                          GET(OrtTypeInfo*, api->GetTypeInfo, sequence));
    CHECK(element_of(tensor_in(GET(OrtTypeInfo*, api->GetSequenceElementType, type))) == ELEMENT(FLOAT));
    ShapeInfo* info;
    FAILS(ANY_ERROR, api->GetTensorTypeAndShape(sequence, &info));
}

ABI(a_type_has_a_denotation) {
    const char* text;
    CHECK(GET(size_t, api->GetDenotationFromTypeInfo, input_type(&denoted, 0), &text) == 5);
    SAME_TEXT(text, "IMAGE");
    CHECK(GET(size_t, api->GetDenotationFromTypeInfo, input_type(&kinds, DENSE), &text) == 0);
    SAME_TEXT(text, "");
}

ABI(an_outputs_shape_is_inferred_where_the_model_gives_none) {
    OrtSession* session = open_session(&denoted, NULL);
    const ShapeInfo* info = tensor_in(GET(OrtTypeInfo*, api->SessionGetOutputTypeInfo, session, 0));
    CHECK(GET(size_t, api->GetDimensionsCount, info) == 1 && GET(size_t, api->GetTensorShapeElementCount, info) == 2);
}

ABI(a_caller_builds_a_shape_info) {
    ShapeInfo* info = new_shape_info();
    int64_t dims[2];
    const char* names[2];
    CHECK(!api->TensorTypeAndShape_HasShape(info));
    OK(api->SetTensorElementType(info, ELEMENT(BOOL)));
    OK(api->SetDimensions(info, SHAPE(-1, 4)));
    OK(api->SetSymbolicDimensions(info, NAMES("batch", ""), 2));
    OK(api->GetDimensions(info, dims, 2));
    OK(api->GetSymbolicDimensions(info, names, 2));
    CHECK(api->TensorTypeAndShape_HasShape(info) && element_of(info) == ELEMENT(BOOL) && dims[0] == -1 && dims[1] == 4);
    SAME_TEXT(names[0], "batch");
    FAILS(ORT_INVALID_ARGUMENT, api->SetDimensions(info, SHAPE(-2)));
    api->ReleaseTensorTypeAndShapeInfo(info);
}

PYORT(borrowed_sequence_and_map_types_survive_a_release) {
    const OrtSequenceTypeInfo* list =
        GET(const OrtSequenceTypeInfo*, api->CastTypeInfoToSequenceTypeInfo, input_type(&kinds, LIST));
    const OrtMapTypeInfo* table = GET(const OrtMapTypeInfo*, api->CastTypeInfoToMapTypeInfo, input_type(&kinds, TABLE));
    api->ReleaseSequenceTypeInfo((OrtSequenceTypeInfo*)list);
    api->ReleaseMapTypeInfo((OrtMapTypeInfo*)table);
    CHECK(element_of(tensor_in(GET(OrtTypeInfo*, api->GetSequenceElementType, list))) == ELEMENT(INT64));
    CHECK(GET(ONNXTensorElementDataType, api->GetMapKeyType, table) == ELEMENT(STRING));
}

PYORT(a_borrowed_shape_info_ends_with_its_type) {
    OrtTypeInfo* type = input_type(&kinds, DENSE);
    const ShapeInfo* info = tensor_in(type);
    size_t rank;
    api->ReleaseTensorTypeAndShapeInfo((ShapeInfo*)info); /* not ours to release, so nothing happens */
    CHECK(element_of(info) == ELEMENT(FLOAT16));
    api->ReleaseTypeInfo(type);
    FAILS(ORT_INVALID_ARGUMENT, api->GetDimensionsCount(info, &rank));
}
