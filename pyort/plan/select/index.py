"""The modules that hold the lowering of each operator, so that a model imports only what it needs.

`tools/doc_tables` generates this file.
"""

# fmt: off
MODULES = {
    "": {
        "": "If Loop RegexFullMatch Scan Shape Size StringConcat StringNormalizer StringSplit",
        "activations": "Acos Acosh Affine Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor "
            "GeGLU Gelu HardSigmoid HardSwish ImageScaler LeakyRelu Log Log1p Mish PRelu "
            "ParametricSoftplus Reciprocal Relu Round Scale ScaledTanh Selu Shrink Sigmoid Sin "
            "Sinh Softplus Softsign Sqrt SwiGLU Swish Tan Tanh ThresholdedRelu",
        "algebra": "Det",
        "arithmetic": "Abs Add And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Clip "
            "Div Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Max Mean Min Mod Mul "
            "Neg Not Or Pow Sign Sub Sum Where Xor",
        "attention": "Attention",
        "categories": "TfIdfVectorizer",
        "convolution": "Conv",
        "copies": "CenterCropPad Concat Pad Tile",
        "detection": "MaxRoiPool NonMaxSuppression RoiAlign",
        "einsum": "Einsum",
        "gathering": "Gather GatherElements GatherND ReverseSequence",
        "integer_convolution": "ConvInteger QLinearConv",
        "integer_products": "MatMulInteger QLinearMatMul",
        "linear_attention": "CausalConvWithState LinearAttention",
        "patterns": "EyeLike OneHot Trilu",
        "pooling": "AveragePool Col2Im GlobalLpPool LRN LpPool MaxPool MaxUnpool",
        "products": "Gemm MatMul",
        "quantization": "DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
        "randomness": "Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform "
            "RandomUniformLike",
        "ranges": "Range",
        "ranking": "ArgMax ArgMin Hardmax TopK",
        "recurrent": "GRU LSTM RNN",
        "reductions": "GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
            "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
        "resize": "Resize Upsample",
        "rotary": "RotaryEmbedding",
        "sampling": "AffineGrid DeformConv GridSample",
        "scans": "CumProd CumSum",
        "scattering": "Scatter ScatterElements ScatterND TensorScatter",
        "selection": "Compress NonZero Unique",
        "signals": "BlackmanWindow DFT HammingWindow HannWindow MelWeightMatrix STFT",
        "statistics": "BatchNormalization GroupNormalization InstanceNormalization LayerNormalization "
            "LogSoftmax LpNormalization MeanVarianceNormalization NegativeLogLikelihoodLoss "
            "RMSNormalization SimplifiedLayerNormalization Softmax SoftmaxCrossEntropyLoss",
        "transposed_convolution": "ConvTranspose",
        "views": "BitCast ConstantOfShape Crop DepthToSpace DynamicSlice Expand Flatten Identity "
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
    "com.microsoft": {
        "": "MurmurHash3 Tokenizer",
        "activations": "BiasGelu FastGelu Gelu QuickGelu",
        "algebra": "Inverse MatMulInteger16",
        "block_products": "MatMulBnb4 MatMulNBits",
        "branches": "BranchwiseRMSNorm EngramGate HyperConnectionPostMix HyperConnectionPreMix "
            "MoEGroupRouter",
        "byte_blocks": "GatherPacked",
        "copies": "Pad",
        "detection": "CropAndResize",
        "distances": "CDist",
        "early_models": "AttnLSTM MaxpoolWithMask WordConvEmbedding",
        "embeddings": "EmbedLayerNormalization QEmbedLayerNormalization",
        "experts": "MoE QMoE",
        "fused_products": "FusedConv FusedGemm FusedMatMul TransposeMatMul",
        "gates": "GatedAdd GatedRMSNorm LinearAttentionGate ScaledSiLU",
        "gathering": "GatherND",
        "integer_convolution": "QLinearConv",
        "integer_products": "DynamicQuantizeMatMul MatMulIntegerToFloat QGemm",
        "language": "GroupQueryAttention SkipLayerNormalization SkipSimplifiedLayerNormalization",
        "linear_attention": "CausalConvWithState GatedDeltaNet LinearAttention VarlenCausalConvWithState",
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
        "signals": "DynamicTimeWarping",
        "sparse": "SparseAttention SparseToDenseMatMul",
        "tokens": "BifurcationDetector NGramHashMapping VarlenNGramHashMapping",
        "transposed_convolution": "ConvTransposeWithDynamicPads",
        "views": "ExpandDims SampleOp UnfoldTensor",
    },
    "pyort": {
        "": "DecodeStrings EncodeStrings TokenCodes",
        "activations": "ErfGelu Relu6Swish",
        "attention": "ScaledAttention",
        "byte_maps": "LookUp",
        "categories": "OneHotCodes",
        "einsum": "WeightedEinsum",
        "quantization": "RoundTo",
        "resize": "ResizeBy ScaleSizes",
        "sequence_parts": "JoinRows SplitPart",
        "statistics": "Standardize",
    },
}
