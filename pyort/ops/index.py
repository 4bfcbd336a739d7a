"""The modules that hold the definitions of each operator, so that a model imports only what it needs.

`tools/doc_tables` generates this file.
"""

# fmt: off
MODULES = {
    "": {
        "activations": "Celu Clip Elu GeGLU Gelu HardSigmoid HardSwish LeakyRelu Mish PRelu Relu Selu Shrink "
            "Sigmoid Softplus Softsign SwiGLU Swish ThresholdedRelu",
        "arithmetic": "Add Div Max Mean Min Mod Mul Pow Sub Sum",
        "attention": "Attention",
        "casting": "BitCast Cast CastLike",
        "control_flow": "If Loop Scan",
        "convolution": "Col2Im Conv ConvInteger ConvTranspose QLinearConv",
        "detection": "MaxRoiPool NonMaxSuppression RoiAlign",
        "einsum": "Einsum",
        "forerunners": "DynamicSlice MeanVarianceNormalization ThresholdedRelu",
        "gathering": "Gather GatherElements GatherND",
        "gguf_blocks": "DequantizePacked",
        "images": "ImageDecoder",
        "joining": "Concat Tile",
        "linear_attention": "CausalConvWithState LinearAttention",
        "logic": "And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Equal Greater GreaterOrEqual "
            "IsInf IsNaN Less LessOrEqual Not Or Where Xor",
        "losses": "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        "ngrams": "TfIdfVectorizer",
        "normalization": "BatchNormalization GroupNormalization InstanceNormalization LRN LayerNormalization "
            "LpNormalization MeanVarianceNormalization RMSNormalization "
            "SimplifiedLayerNormalization",
        "packing": "Pack Unpack",
        "padding": "CenterCropPad Pad",
        "patterns": "EyeLike OneHot Range Trilu",
        "pooling": "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool MaxUnpool",
        "products": "Det Gemm GroupedMatMul MatMul",
        "quantization": "DequantizeLinear DynamicQuantizeLinear MatMulInteger QLinearMatMul QuantizeLinear",
        "randomness": "Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform "
            "RandomUniformLike",
        "recurrent": "GRU LSTM RNN",
        "reductions": "ArgMax ArgMin CumProd CumSum LogCumSumExp ReduceL1 ReduceL2 ReduceLogSum "
            "ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
        "reordering": "DepthToSpace ReverseSequence SpaceToDepth",
        "reshaping": "ConstantOfShape Expand Flatten Identity Reshape Shape Size Squeeze Transpose "
            "Unsqueeze",
        "resize": "Resize Upsample",
        "retired": "Affine Crop ImageScaler ParametricSoftplus Scale ScaledTanh",
        "rotary": "RotaryEmbedding",
        "sampling": "AffineGrid DeformConv GridSample",
        "scattering": "Scatter ScatterElements ScatterND TensorScatter",
        "selection": "Compress NonZero TopK Unique",
        "sequences": "ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt "
            "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength "
            "SequenceMap SplitToSequence",
        "signals": "BlackmanWindow DFT HammingWindow HannWindow MelWeightMatrix STFT",
        "slicing": "Slice Split",
        "softmax": "Hardmax LogSoftmax Softmax",
        "strings": "RegexFullMatch StringConcat StringNormalizer StringSplit",
        "unary": "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg "
            "Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh",
    },
    "ai.onnx.ml": {
        "encoders": "CastMap CategoryMapper DictVectorizer LabelEncoder OneHotEncoder ZipMap",
        "features": "ArrayFeatureExtractor Binarizer FeatureVectorizer Imputer Normalizer Scaler",
        "linear": "LinearClassifier LinearRegressor",
        "svm": "SVMClassifier SVMRegressor",
        "trees": "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
    },
    "ai.onnx.preview": {
        "flex_attention": "FlexAttention",
    },
    "ai.onnx.preview.training": {
        "optimizers": "Adagrad Adam Momentum",
    },
    "com.microsoft": {
        "attention": "Attention DecoderMaskedMultiHeadAttention MultiHeadAttention",
        "branches": "BranchwiseRMSNorm HyperConnectionPostMix HyperConnectionPreMix MoEGroupRouter",
        "byte_blocks": "GatherPacked MatMulFpQ4",
        "decoding": "BifurcationDetector DynamicTimeWarping NGramRepeatBlock",
        "delta_net": "GatedDeltaNet",
        "early_models": "AttnLSTM MaxpoolWithMask SampleOp WordConvEmbedding",
        "engrams": "EngramGate NGramHashMapping VarlenNGramHashMapping",
        "experts": "MoE QMoE",
        "fused": "BiasGelu FastGelu FusedConv FusedGemm FusedMatMul Gelu QuickGelu TransposeMatMul",
        "general": "CDist DequantizeLinear ExpandDims GatherND GridSample Inverse MatMulInteger16 Pad "
            "QuantizeLinear Range SparseToDenseMatMul Trilu UnfoldTensor Unique",
        "group_query_attention": "GroupQueryAttention",
        "hashing": "MurmurHash3",
        "hybrid": "CausalConvWithState GatedAdd GatedRMSNorm LinearAttention LinearAttentionGate "
            "ScaledSiLU VarlenCausalConvWithState",
        "images": "ConvTransposeWithDynamicPads CropAndResize",
        "integer_products": "DynamicQuantizeMatMul MatMulIntegerToFloat QAttention QGemm",
        "normalization": "EmbedLayerNormalization QEmbedLayerNormalization SkipLayerNormalization "
            "SkipSimplifiedLayerNormalization",
        "packed_weights": "GatherBlockQuantized MatMulBnb4 MatMulNBits",
        "quantized": "NhwcMaxPool QLinearAdd QLinearAveragePool QLinearConcat QLinearConv "
            "QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearReduceMean "
            "QLinearSigmoid QLinearSoftmax QLinearWhere",
        "quantized_lstm": "DynamicQuantizeLSTM",
        "rotary": "MRotaryEmbedding RotaryEmbedding",
        "search": "BeamSearch GreedySearch Sampling WhisperBeamSearch",
        "sparse_attention": "SparseAttention",
        "tokenizer": "Tokenizer",
    },
    "pyort": {
        "coded_strings": "DecodeStrings EncodeStrings OneHotCodes TokenCodes",
        "composites": "ErfGelu LookUp Relu6Swish RoundTo ScaledAttention Standardize WeightedEinsum",
        "resizing": "ResizeBy ScaleSizes",
        "sequence_parts": "JoinRows SplitCount SplitPart",
    },
}
