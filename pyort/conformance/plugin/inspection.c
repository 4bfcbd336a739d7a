/* Reads all of a graph, checks that its parts agree with each other, and notes what it finds. */
#include "plugin.h"

typedef const OrtValueInfo* Info;

static OrtStatus* inspect_value(Info value) {
    const char* name = ASK(const char*, api->GetValueInfoName, value);
    bool is_constant = ASK(bool, api->ValueInfo_IsConstantInitializer, value);
    if (ASK(bool, api->ValueInfo_IsRequiredGraphInput, value)) note("%s is required", name);
    if (ASK(bool, api->ValueInfo_IsOptionalGraphInput, value)) note("%s is optional", name);
    if (ASK(bool, api->ValueInfo_IsGraphOutput, value)) note("%s is an output", name);
    if (ASK(bool, api->ValueInfo_IsFromOuterScope, value)) note("%s is from outside", name);
    const OrtTensorTypeAndShapeInfo* tensor = ASK(const OrtTensorTypeAndShapeInfo*, api->CastTypeInfoToTensorInfo,
                                                  ASK(const OrtTypeInfo*, api->GetValueInfoTypeInfo, value));
    if (tensor)
        note("%s has type %d and rank %zu", name, ASK(ONNXTensorElementDataType, api->GetTensorElementType, tensor),
             ASK(size_t, api->GetDimensionsCount, tensor));
    if (is_constant) {
        OrtExternalInitializerInfo* place =
            ASK(OrtExternalInitializerInfo*, api->ValueInfo_GetExternalInitializerInfo, value);
        if (place) note("%s is in %s", name, api->ExternalInitializerInfo_GetFilePath(place));
        api->ReleaseExternalInitializerInfo(place);
        note("%s has %zu bytes", name,
             ASK(size_t, api->GetTensorSizeInBytes, ASK(const OrtValue*, api->ValueInfo_GetInitializerValue, value)));
    }
    return NULL;
}

static OrtStatus* inspect_attribute(const OrtNode* node, const OrtOpAttr* attribute) {
    const char* name = ASK(const char*, api->OpAttr_GetName, attribute);
    OrtOpAttrType type = ASK(OrtOpAttrType, api->OpAttr_GetType, attribute);
    EXPECT(ASK(const OrtOpAttr*, api->Node_GetAttributeByName, node, name) == attribute);
    if (type == ORT_OP_ATTR_TENSOR) {
        OrtValue* tensor = ASK(OrtValue*, api->OpAttr_GetTensorAttributeAsOrtValue, attribute);
        note("%s is a tensor of %zu bytes", name, ASK(size_t, api->GetTensorSizeInBytes, tensor));
        api->ReleaseValue(tensor);
    } else if (type != ORT_OP_ATTR_GRAPH) {
        int64_t content[512];
        note("%s has type %d and %zu bytes", name, type,
             ASK(size_t, api->ReadOpAttr, attribute, type, content, sizeof content));
    }
    return NULL;
}

static OrtStatus* inspect_node(const OrtGraph* graph, const OrtNode* node) {
    Info values[MOST];
    const char* op_type = ASK(const char*, api->Node_GetOperatorType, node);
    note("%s '%s' of '%s' since %d", op_type, ASK(const char*, api->Node_GetName, node),
         ASK(const char*, api->Node_GetDomain, node), ASK(int, api->Node_GetSinceVersion, node));
    const char* owner = ASK(const char*, api->Node_GetEpName, node);
    if (owner && *owner) note("%s is on %s", op_type, owner);
    EXPECT(ASK(const OrtGraph*, api->Node_GetGraph, node) == graph);
    size_t count = ASK(size_t, api->Node_GetNumInputs, node);
    TRY(api->Node_GetInputs(node, values, count));
    for (size_t i = 0; i < count; i++) {
        if (!values[i]) continue;
        TRY(inspect_value(values[i]));
        const OrtNode* readers[MOST];
        int64_t places[MOST];
        size_t uses = ASK(size_t, api->ValueInfo_GetValueNumConsumers, values[i]), found = 0;
        TRY(api->ValueInfo_GetValueConsumers(values[i], readers, places, uses));
        for (size_t use = 0; use < uses; use++) found += readers[use] == node && places[use] == (int64_t)i;
        EXPECT(found == 1);
    }
    TRY(api->Node_GetOutputs(node, values, count = ASK(size_t, api->Node_GetNumOutputs, node)));
    for (size_t i = 0; i < count; i++) {
        const OrtNode* producer;
        if (!values[i]) continue;
        TRY(inspect_value(values[i]));
        EXPECT(ASK(size_t, api->ValueInfo_GetValueProducer, values[i], &producer) == i && producer == node);
        EXPECT(ASK(size_t, api->Node_GetId, producer) < 1000);
    }
    TRY(api->Node_GetImplicitInputs(node, values, count = ASK(size_t, api->Node_GetNumImplicitInputs, node)));
    for (size_t i = 0; i < count; i++)
        note("%s captures %s", op_type, ASK(const char*, api->GetValueInfoName, values[i]));
    const OrtOpAttr* attributes[MOST];
    TRY(api->Node_GetAttributes(node, attributes, count = ASK(size_t, api->Node_GetNumAttributes, node)));
    for (size_t i = 0; i < count; i++) TRY(inspect_attribute(node, attributes[i]));
    const OrtGraph* bodies[MOST];
    const char* names[MOST];
    TRY(api->Node_GetSubgraphs(node, bodies, count = ASK(size_t, api->Node_GetNumSubgraphs, node), names));
    for (size_t i = 0; i < count; i++) {
        EXPECT(ASK(const OrtNode*, api->Graph_GetParentNode, bodies[i]) == node);
        note("%s is %s", names[i], ASK(const char*, api->Graph_GetName, bodies[i]));
    }
    return NULL;
}

OrtStatus* inspect_graph(const OrtGraph* graph) {
    const OrtNode* nodes[MOST];
    const char* domains[MOST];
    int64_t versions[MOST];
    Info weights[MOST];
    size_t count = ASK(size_t, api->Graph_GetNumOperatorSets, graph);
    TRY(api->Graph_GetOperatorSets(graph, domains, versions, count));
    for (size_t i = 0; i < count; i++) note("opset %d of '%s'", (int)versions[i], domains[i]);
    note("IR %d", (int)ASK(int64_t, api->Graph_GetOnnxIRVersion, graph));
    api->ReleaseModelMetadata(ASK(OrtModelMetadata*, api->Graph_GetModelMetadata, graph));
    TRY(api->Graph_GetInitializers(graph, weights, count = ASK(size_t, api->Graph_GetNumInitializers, graph)));
    for (size_t i = 0; i < count; i++) note("initializer %s", ASK(const char*, api->GetValueInfoName, weights[i]));
    count = ASK(size_t, api->Graph_GetNumNodes, graph);
    if (!count || count > MOST) return NULL;
    TRY(api->Graph_GetNodes(graph, nodes, count));
    for (size_t i = 0; i < count; i++) TRY(inspect_node(graph, nodes[i]));
    OrtGraph* view = ASK(OrtGraph*, api->Graph_GetGraphView, graph, nodes, 1);
    EXPECT(ASK(size_t, api->Graph_GetNumNodes, view) == 1);
    api->ReleaseGraph(view);
    return NULL;
}
