/* A model's metadata. */
#include "conformance.h"

MODEL_PROTO(described, ir_version: 10 opset_import { version: 21 }
    producer_name: "maker" domain: "com.example" model_version: 5000000000 doc_string: "mod\303\250le"
    metadata_props { key: "rate" value: "16000" }
    metadata_props { key: "empty" value: "" }
    graph {
        name: "main" doc_string: "about the graph"
        node { op_type: "Neg" input: "x" output: "y" }
        input { name: "x" type { tensor_type { elem_type: 1 } } }
        output { name: "y" type { tensor_type { elem_type: 1 } } }
    })
MODEL(bare, g(float[1] x) => (float[1] y) { y = Neg(x) })

/* The session is gone before the metadata is read. */
static OrtModelMetadata* metadata_of(const Model* model) {
    OrtSession* session = open_session(model, NULL);
    OrtModelMetadata* metadata = GET(OrtModelMetadata*, api->SessionGetModelMetadata, session);
    api->ReleaseSession(session);
    return metadata;
}

ABI(each_field_is_a_copy_from_the_callers_allocator) {
    OrtModelMetadata* metadata = metadata_of(&described);
    CountingAllocator allocator = counting_allocator();
    SAME_TEXT(GET(char*, api->ModelMetadataGetProducerName, metadata, &allocator.base), "maker");
    SAME_TEXT(GET(char*, api->ModelMetadataGetDomain, metadata, &allocator.base), "com.example");
    SAME_TEXT(GET(char*, api->ModelMetadataGetDescription, metadata, &allocator.base), "mod\xc3\xa8le");
    SAME_TEXT(GET(char*, api->ModelMetadataGetGraphName, metadata, &allocator.base), "main");
    SAME_TEXT(GET(char*, api->ModelMetadataGetGraphDescription, metadata, &allocator.base), "about the graph");
    CHECK(GET(int64_t, api->ModelMetadataGetVersion, metadata) == 5000000000);
    api->ReleaseModelMetadata(metadata);
    CHECK(allocator.allocations == 5 && allocator.frees == 0);
}

ABI(an_absent_key_gives_null_and_no_error) {
    OrtModelMetadata* metadata = metadata_of(&described);
    SAME_TEXT(GET(char*, api->ModelMetadataLookupCustomMetadataMap, metadata, default_allocator(), "rate"), "16000");
    SAME_TEXT(GET(char*, api->ModelMetadataLookupCustomMetadataMap, metadata, default_allocator(), "empty"), "");
    CHECK(!GET(char*, api->ModelMetadataLookupCustomMetadataMap, metadata, default_allocator(), "Rate"));
}

ABI(each_key_and_their_array_is_freed_by_the_caller) {
    CountingAllocator allocator = counting_allocator();
    char** keys;
    OrtModelMetadata* metadata = metadata_of(&described);
    CHECK(GET(int64_t, api->ModelMetadataGetCustomMetadataMapKeys, metadata, &allocator.base, &keys) == 2);
    int rate = strcmp(keys[0], "rate") == 0 ? 0 : 1; /* no order is promised */
    SAME_TEXT(keys[rate], "rate");
    SAME_TEXT(keys[1 - rate], "empty");
    for (int i = 0; i < 2; i++) OK(api->AllocatorFree(&allocator.base, keys[i]));
    OK(api->AllocatorFree(&allocator.base, keys));
    CHECK(allocator.allocations == 3 && allocator.frees == 3);
}

ABI(a_bare_model_has_empty_fields) {
    OrtModelMetadata* metadata = metadata_of(&bare);
    char** keys = (char**)1;
    SAME_TEXT(GET(char*, api->ModelMetadataGetDescription, metadata, default_allocator()), "");
    CHECK(GET(int64_t, api->ModelMetadataGetVersion, metadata) == INT64_MAX);
    CHECK(GET(int64_t, api->ModelMetadataGetCustomMetadataMapKeys, metadata, default_allocator(), &keys) == 0 && !keys);
}
