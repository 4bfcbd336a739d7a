"""The modules that hold the lowering of each operator, so that a model imports only what it needs.

`tools/doc_tables` generates this file.
"""

# fmt: off
MODULES = {
    "": {
        "": "Acos Acosh Affine Asin Asinh Atan Atanh Bernoulli BitCast BitShift BlackmanWindow "
            "Celu ConcatFromSequence Cosh DFT DequantizePacked Det Einsum Expm1 GeGLU "
            "GroupedMatMul HammingWindow HannWindow If ImageDecoder ImageScaler IsInf Log1p "
            "LogCumSumExp Loop LpNormalization MeanVarianceNormalization MelWeightMatrix "
            "Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement "
            "Pack ParametricSoftplus RandomNormal RandomNormalLike RandomUniform "
            "RandomUniformLike ReduceLogSum ReduceLogSumExp ReduceProd RegexFullMatch STFT Scale "
            "ScaledTanh Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
            "SequenceInsert SequenceLength SequenceMap Shape Shrink Sign Sinh Size "
            "SoftmaxCrossEntropyLoss SplitToSequence StringConcat StringNormalizer StringSplit "
            "SwiGLU Tan Unpack",
        "activations": "Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish PRelu "
            "Reciprocal Relu Round Selu Sigmoid Sin Softplus Softsign Sqrt Swish Tanh "
            "ThresholdedRelu",
        "arithmetic": "Abs Add And BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Clip Div Equal "
            "Greater GreaterOrEqual IsNaN Less LessOrEqual Max Mean Min Mod Mul Neg Not Or Pow "
            "Sub Sum Where Xor",
        "attention": "Attention",
        "categories": "TfIdfVectorizer",
        "convolution": "Conv",
        "copies": "CenterCropPad Concat Pad Tile",
        "detection": "MaxRoiPool NonMaxSuppression RoiAlign",
        "gathering": "Gather GatherElements GatherND ReverseSequence",
        "integer_convolution": "ConvInteger QLinearConv",
        "integer_products": "MatMulInteger QLinearMatMul",
        "linear_attention": "CausalConvWithState LinearAttention",
        "patterns": "EyeLike OneHot Trilu",
        "pooling": "AveragePool Col2Im GlobalLpPool LRN LpPool MaxPool MaxUnpool",
        "products": "Gemm MatMul",
        "quantization": "DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
        "ranges": "Range",
        "ranking": "ArgMax ArgMin Hardmax TopK",
        "recurrent": "GRU LSTM RNN",
        "resize": "Resize Upsample",
        "rotary": "RotaryEmbedding",
        "sampling": "AffineGrid DeformConv GridSample",
        "scans": "CumProd CumSum",
        "scattering": "Scatter ScatterElements ScatterND TensorScatter",
        "selection": "Compress NonZero Unique",
        "statistics": "BatchNormalization GlobalAveragePool GlobalMaxPool GroupNormalization "
            "InstanceNormalization LayerNormalization LogSoftmax RMSNormalization ReduceL1 "
            "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare "
            "SimplifiedLayerNormalization Softmax",
        "transposed_convolution": "ConvTranspose",
        "views": "ConstantOfShape Crop DepthToSpace Dropout DynamicSlice Expand Flatten Identity "
            "Reshape Slice SpaceToDepth Split Squeeze Transpose Unsqueeze",
    },
    "ai.onnx.ml": {
        "": "CastMap DictVectorizer ZipMap",
        "categories": "CategoryMapper LabelEncoder OneHotEncoder",
        "distances": "SVMClassifier SVMRegressor",
        "features": "ArrayFeatureExtractor Binarizer FeatureVectorizer Imputer Normalizer Scaler",
        "scores": "LinearClassifier LinearRegressor",
        "trees": "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
    },
    "ai.onnx.preview": {
        "": "FlexAttention",
    },
    "ai.onnx.preview.training": {
        "": "Adagrad Adam Momentum",
    },
    "com.microsoft": {
        "": "AttnLSTM BeamSearch BifurcationDetector BranchwiseRMSNorm DynamicTimeWarping "
            "EngramGate GatherPacked GreedySearch HyperConnectionPostMix HyperConnectionPreMix "
            "Inverse MatMulFpQ4 MatMulInteger16 MaxpoolWithMask MoEGroupRouter MurmurHash3 "
            "NGramHashMapping SampleOp Sampling SparseAttention SparseToDenseMatMul Tokenizer "
            "VarlenCausalConvWithState VarlenNGramHashMapping WhisperBeamSearch WordConvEmbedding",
        "activations": "BiasGelu FastGelu Gelu QuickGelu",
        "block_products": "MatMulBnb4 MatMulNBits",
        "copies": "Pad",
        "detection": "CropAndResize",
        "distances": "CDist",
        "embeddings": "EmbedLayerNormalization QEmbedLayerNormalization",
        "experts": "MoE QMoE",
        "fused_products": "FusedConv FusedGemm FusedMatMul TransposeMatMul",
        "gates": "GatedAdd GatedRMSNorm LinearAttentionGate ScaledSiLU",
        "gathering": "GatherND",
        "integer_convolution": "QLinearConv",
        "integer_products": "DynamicQuantizeMatMul MatMulIntegerToFloat QGemm",
        "language": "GroupQueryAttention SkipLayerNormalization SkipSimplifiedLayerNormalization",
        "linear_attention": "CausalConvWithState GatedDeltaNet LinearAttention",
        "multi_head": "Attention DecoderMaskedMultiHeadAttention MultiHeadAttention QAttention",
        "patterns": "Trilu",
        "quantized_operators": "DequantizeLinear NhwcMaxPool QLinearAdd QLinearAveragePool QLinearConcat "
            "QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearReduceMean "
            "QLinearSigmoid QLinearSoftmax QLinearWhere QuantizeLinear",
        "quantized_tables": "GatherBlockQuantized",
        "ranges": "Range",
        "recurrent": "DynamicQuantizeLSTM",
        "rotary": "MRotaryEmbedding RotaryEmbedding",
        "sampling": "GridSample",
        "scattering": "NGramRepeatBlock",
        "selection": "Unique",
        "transposed_convolution": "ConvTransposeWithDynamicPads",
        "views": "ExpandDims UnfoldTensor",
    },
    "pyort": {
        "": "DecodeStrings EncodeStrings SplitCount TokenCodes",
        "activations": "ErfGelu Relu6Swish",
        "attention": "ScaledAttention",
        "byte_maps": "LookUp",
        "categories": "OneHotCodes",
        "resize": "ResizeBy ScaleSizes",
        "sequence_parts": "JoinRows SplitPart",
        "statistics": "Standardize",
    },
}
