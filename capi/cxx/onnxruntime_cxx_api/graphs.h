// Graphs, as a plugin reads them and as the model editor builds them. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "attributes.h"

namespace Ort {

struct ModelMetadata : detail::Base<OrtModelMetadata> {
  PYORT_OWNER;
  ModelMetadata() = default;

  PYORT_SLOT(int64_t, GetVersion);
  PYORT_SLOT(AllocatedStringPtr, GetProducerNameAllocated, ModelMetadataGetProducerName);
  PYORT_SLOT(AllocatedStringPtr, GetGraphNameAllocated, ModelMetadataGetGraphName);
  PYORT_SLOT(AllocatedStringPtr, GetDomainAllocated, ModelMetadataGetDomain);
  PYORT_SLOT(AllocatedStringPtr, GetDescriptionAllocated, ModelMetadataGetDescription);
  PYORT_SLOT(AllocatedStringPtr, GetGraphDescriptionAllocated, ModelMetadataGetGraphDescription);

  std::vector<AllocatedStringPtr> GetCustomMetadataMapKeysAllocated(OrtAllocator* allocator) const {
    char** keys = nullptr;
    int64_t count = 0;
    ThrowOnError(GetApi().ModelMetadataGetCustomMetadataMapKeys(p_, allocator, &keys, &count));
    return detail::AllocatedTexts(keys, static_cast<size_t>(count), allocator);
  }

  // The result is empty for a key that is not there.
  AllocatedStringPtr LookupCustomMetadataMapAllocated(const char* key, OrtAllocator* allocator) const {
    char* value = nullptr;
    ThrowOnError(GetApi().ModelMetadataLookupCustomMetadataMap(p_, allocator, key, &value));
    return detail::Allocated(value, allocator);
  }
};

struct AttrNameSubgraph;
struct ValueInfoConsumerProducerInfo;

struct OperatorSet {
  std::string domain;
  int64_t version;
};

namespace detail {

template <typename T>
struct ConstValueInfoImpl;
template <typename T>
struct ConstNodeImpl;
template <typename T>
struct ConstGraphImpl;

template <typename T>
struct ConstExternalInitializerInfoImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetFilePath);
  PYORT_SLOT(int64_t, GetFileOffset);
  PYORT_SLOT(size_t, GetByteSize);
};

}  // namespace detail

using ConstValueInfo = detail::ConstValueInfoImpl<detail::Unowned<const OrtValueInfo>>;
using ConstNode = detail::ConstNodeImpl<detail::Unowned<const OrtNode>>;
using ConstGraph = detail::ConstGraphImpl<detail::Unowned<const OrtGraph>>;
using ConstExternalInitializerInfo =
    detail::ConstExternalInitializerInfoImpl<detail::Unowned<const OrtExternalInitializerInfo>>;

// Where in a file a weight lies.
struct ExternalInitializerInfo : detail::ConstExternalInitializerInfoImpl<OrtExternalInitializerInfo> {
  PYORT_OWNER;
  ExternalInitializerInfo() = default;
  PYORT_CONSTRUCTOR(CreateExternalInitializerInfo);

  static Status Create(const ORTCHAR_T* path, int64_t offset, size_t size, ExternalInitializerInfo& result) {
    return detail::TryToGet(result, GetApi().CreateExternalInitializerInfo, path, offset, size);
  }

  ConstExternalInitializerInfo GetConst() const { return ConstExternalInitializerInfo(p_); }
};

namespace detail {

template <typename T>
struct ConstValueInfoImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetName, GetValueInfoName);
  PYORT_SLOT(ConstTypeInfo, TypeInfo, GetValueInfoTypeInfo);
  PYORT_SLOT(bool, IsRequiredGraphInput);
  PYORT_SLOT(bool, IsOptionalGraphInput);
  PYORT_SLOT(bool, IsGraphOutput);
  PYORT_SLOT(bool, IsConstantInitializer);
  PYORT_SLOT(bool, IsFromOuterScope);

  ValueInfoConsumerProducerInfo GetProducerNode() const;
  std::vector<ValueInfoConsumerProducerInfo> GetConsumers() const;

  Status GetInitializer(ConstValue& value) const {
    return TryToGet(value, GetApi().ValueInfo_GetInitializerValue, this->p_);
  }
  Status GetExternalInitializerInfo(ExternalInitializerInfo& info) const {
    return TryToGet(info, GetApi().ValueInfo_GetExternalInitializerInfo, this->p_);
  }
};

template <typename T>
struct ConstNodeImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(size_t, GetId);
  PYORT_SLOT(std::string, GetName);
  PYORT_SLOT(std::string, GetOperatorType);
  PYORT_SLOT(std::string, GetDomain);
  PYORT_SLOT(int, GetSinceVersion);
  PYORT_SLOT(std::string, GetEpName);
  PYORT_SLOT(ConstGraph, GetGraph);
  // A value that the node leaves out is empty.
  PYORT_SLOT(std::vector<ConstValueInfo>, GetInputs, Node_GetInputs, Node_GetNumInputs);
  PYORT_SLOT(std::vector<ConstValueInfo>, GetOutputs, Node_GetOutputs, Node_GetNumOutputs);
  PYORT_SLOT(std::vector<ConstValueInfo>, GetImplicitInputs, Node_GetImplicitInputs, Node_GetNumImplicitInputs);
  PYORT_SLOT(std::vector<ConstOpAttr>, GetAttributes, Node_GetAttributes, Node_GetNumAttributes);

  Status GetAttributeByName(const std::string& name, ConstOpAttr& attribute) const {
    return TryToGet(attribute, GetApi().Node_GetAttributeByName, this->p_, name.c_str());
  }
  std::vector<AttrNameSubgraph> GetSubgraphs() const;
};

template <typename T>
struct ConstGraphImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetName);
  PYORT_SLOT(std::string, GetModelPath);
  PYORT_SLOT(int64_t, GetOnnxIRVersion);
  PYORT_SLOT(ModelMetadata, GetModelMetadata);
  PYORT_SLOT(ConstNode, GetParentNode);
  PYORT_SLOT(std::vector<ConstValueInfo>, GetInputs, Graph_GetInputs, Graph_GetNumInputs);
  PYORT_SLOT(std::vector<ConstValueInfo>, GetOutputs, Graph_GetOutputs, Graph_GetNumOutputs);
  PYORT_SLOT(std::vector<ConstValueInfo>, GetInitializers, Graph_GetInitializers, Graph_GetNumInitializers);
  PYORT_SLOT(std::vector<ConstNode>, GetNodes, Graph_GetNodes, Graph_GetNumNodes);

  Graph GetGraphView(const std::vector<ConstNode>& nodes) const;

  std::vector<OperatorSet> GetOperatorSets() const {
    size_t count = 0;
    ThrowOnError(GetApi().Graph_GetNumOperatorSets(this->p_, &count));
    std::vector<const char*> domains(count);
    std::vector<int64_t> versions(count);
    if (count) ThrowOnError(GetApi().Graph_GetOperatorSets(this->p_, domains.data(), versions.data(), count));
    std::vector<OperatorSet> sets;
    for (size_t index = 0; index < count; index++) sets.push_back({domains[index], versions[index]});
    return sets;
  }
};

}  // namespace detail

// A node, and which of its inputs or outputs a value is. The index is -1 for a value that only a subgraph reads.
struct ValueInfoConsumerProducerInfo {
  ConstNode node;
  int64_t index;
};

struct AttrNameSubgraph {
  std::string attr_name;
  ConstGraph sub_graph;
};

struct ValueInfo : detail::ConstValueInfoImpl<OrtValueInfo> {
  PYORT_OWNER;
  ValueInfo() = default;
  explicit ValueInfo(const std::string& name, const ConstTypeInfo& type) {
    ThrowOnError(GetModelEditorApi().CreateValueInfo(name.c_str(), type, &p_));
  }

  ConstValueInfo GetConst() const { return ConstValueInfo(p_); }
};

// What is added to a node, a graph or a model belongs to that from then on, and its wrapper is left empty.
struct Node : detail::ConstNodeImpl<OrtNode> {
  PYORT_OWNER;
  Node() = default;
  Node(const std::string& op_type, const std::string& domain, const std::string& name,
       const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
       std::vector<OpAttr>& attributes) {
    const auto reads = detail::CStrings(inputs), writes = detail::CStrings(outputs);
    ThrowOnError(GetModelEditorApi().CreateNode(op_type.c_str(), domain.c_str(), name.c_str(), reads.data(),
                                                reads.size(), writes.data(), writes.size(),
                                                detail::HandlesOf(attributes.data()), attributes.size(), &p_));
    detail::ForgetAll(attributes);
  }
  Node(const std::string& op_type, const std::string& domain, const std::string& name,
       const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
    std::vector<OpAttr> none;
    *this = Node(op_type, domain, name, inputs, outputs, none);
  }
};

struct Graph : detail::ConstGraphImpl<OrtGraph> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateGraph);

  void SetInputs(std::vector<ValueInfo>& inputs) {
    ThrowOnError(GetModelEditorApi().SetGraphInputs(p_, detail::HandlesOf(inputs.data()), inputs.size()));
    detail::ForgetAll(inputs);
  }
  void SetOutputs(std::vector<ValueInfo>& outputs) {
    ThrowOnError(GetModelEditorApi().SetGraphOutputs(p_, detail::HandlesOf(outputs.data()), outputs.size()));
    detail::ForgetAll(outputs);
  }
  // External data stays the caller's, and must outlive the sessions that use it.
  void AddInitializer(const std::string& name, Value& tensor, bool data_is_external) {
    ThrowOnError(GetModelEditorApi().AddInitializerToGraph(p_, name.c_str(), tensor, data_is_external));
    tensor.release();
  }
  void AddNode(Node& node) {
    ThrowOnError(GetModelEditorApi().AddNodeToGraph(p_, node));
    node.release();
  }
};

namespace detail {

template <typename T>
struct ModelImpl : Base<T> {
  using Base<T>::Base;

  void AddGraph(Graph& graph) {
    ThrowOnError(GetModelEditorApi().AddGraphToModel(this->p_, graph));
    graph.release();
  }
};

template <typename T>
ValueInfoConsumerProducerInfo ConstValueInfoImpl<T>::GetProducerNode() const {
  const OrtNode* node = nullptr;
  size_t index = 0;
  ThrowOnError(GetApi().ValueInfo_GetValueProducer(this->p_, &node, &index));
  return {ConstNode(node), static_cast<int64_t>(index)};
}

template <typename T>
std::vector<ValueInfoConsumerProducerInfo> ConstValueInfoImpl<T>::GetConsumers() const {
  size_t count = 0;
  ThrowOnError(GetApi().ValueInfo_GetValueNumConsumers(this->p_, &count));
  std::vector<const OrtNode*> nodes(count);
  std::vector<int64_t> indices(count);
  if (count) ThrowOnError(GetApi().ValueInfo_GetValueConsumers(this->p_, nodes.data(), indices.data(), count));
  std::vector<ValueInfoConsumerProducerInfo> consumers;
  for (size_t at = 0; at < count; at++) consumers.push_back({ConstNode(nodes[at]), indices[at]});
  return consumers;
}

template <typename T>
std::vector<AttrNameSubgraph> ConstNodeImpl<T>::GetSubgraphs() const {
  size_t count = 0;
  ThrowOnError(GetApi().Node_GetNumSubgraphs(this->p_, &count));
  std::vector<const OrtGraph*> graphs(count);
  std::vector<const char*> names(count);
  if (count) ThrowOnError(GetApi().Node_GetSubgraphs(this->p_, graphs.data(), count, names.data()));
  std::vector<AttrNameSubgraph> subgraphs;
  for (size_t at = 0; at < count; at++) subgraphs.push_back({names[at], ConstGraph(graphs[at])});
  return subgraphs;
}

template <typename T>
Graph ConstGraphImpl<T>::GetGraphView(const std::vector<ConstNode>& nodes) const {
  std::vector<const OrtNode*> handles(nodes.begin(), nodes.end());
  OrtGraph* view = nullptr;
  ThrowOnError(GetApi().Graph_GetGraphView(this->p_, handles.data(), handles.size(), &view));
  return Graph(view);
}

}  // namespace detail

using UnownedModel = detail::ModelImpl<detail::Unowned<OrtModel>>;

struct Model : detail::ModelImpl<OrtModel> {
  using DomainOpsetPair = std::pair<std::string, int>;

  PYORT_OWNER;
  explicit Model(const std::vector<DomainOpsetPair>& opsets) {
    const detail::Columns<int> columns(opsets);
    ThrowOnError(GetModelEditorApi().CreateModel(columns.keys.data(), columns.values.data(), columns.size(), &p_));
  }
};

}  // namespace Ort
