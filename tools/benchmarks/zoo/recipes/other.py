"""A conversion from Keras, a graph network and a control policy. Their weights are random."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from benchmarks.zoo.recipes.exporting import Call, Feed, export
from benchmarks.zoo.recipes.inputs import photo


def keras_mobilenet(path: str) -> list[Feed]:
    """Keras's MobileNet, converted by tf2onnx, with an NHWC input of 224x224."""
    import keras
    import tensorflow as tf
    import tf2onnx

    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNet(weights=None, classifier_activation=None)
    pictures = [photo(seed, 224, batch=batch).permute(0, 2, 3, 1).numpy() for seed, batch in enumerate([1, 4, 4])]
    # The last batch gives the normalizations statistics that fit the activations, as training would.
    for layer in model.layers:
        if hasattr(layer, "momentum"):
            layer.momentum = 0.0
            layer.beta.assign(np.random.normal(0.8, 0.3, layer.beta.shape))
    model(pictures.pop(), training=True)
    signature = [tf.TensorSpec((None, 224, 224, 3), tf.float32, name="input")]
    function = tf.function(lambda x: model(x), input_signature=signature)
    tf2onnx.convert.from_function(function, signature, opset=15, output_path=path)
    return [{"input": batch} for batch in pictures]


class _GraphAttention(nn.Module):
    """Attention over each node's edges, written as PyTorch Geometric does, with index_select and scatter_add."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.project, self.own, self.score = nn.Linear(inputs, width), nn.Linear(inputs, width), nn.Linear(width, 2)

    def forward(self, x: torch.Tensor, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        def sum_by_node(values: torch.Tensor) -> torch.Tensor:
            sums = values.new_zeros(x.shape[0], values.shape[1])
            return sums.scatter_add(0, target[:, None].expand_as(values), values)

        projected = self.project(x)
        source_score, target_score = self.score(projected).chunk(2, 1)
        score = source_score.index_select(0, source) + target_score.index_select(0, target)
        weight = nn.functional.leaky_relu(score, 0.2).exp()
        weight = weight / (sum_by_node(weight).index_select(0, target) + 1e-16)
        return sum_by_node(weight * projected.index_select(0, source)) + self.own(x)


def graph_attention(path: str) -> list[Feed]:
    """Three layers of graph attention, which are Gather and ScatterElements, with 8 edges for each node."""

    def forward(layers: nn.ModuleList, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        for layer in layers[:-1]:
            x = nn.functional.elu(layer(x, edges[0], edges[1]))
        return layers[-1](x, edges[0], edges[1])

    layers = nn.ModuleList([_GraphAttention(128, 64), _GraphAttention(64, 64), _GraphAttention(64, 16)])
    feeds = [{"x": torch.randn(nodes, 128), "edges": torch.randint(nodes, (2, 8 * nodes))} for nodes in (300, 3000)]
    return export(path, Call(layers, forward), feeds, axes={"x": {0: "nodes"}, "edges": {1: "edge_count"}})


def _perceptron(*widths: int) -> nn.Module:
    layers = [layer for inputs, width in pairwise(widths) for layer in (nn.Linear(inputs, width), nn.ELU())]
    return nn.Sequential(*layers[:-1])


def rl_policy(path: str) -> list[Feed]:
    """An actor and a critic with layers of 512, 256 and 128, which read a normalized observation."""
    mean, deviation = torch.randn(48), torch.rand(48) + 0.5

    def forward(networks: nn.ModuleList, observation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        actor, critic = networks
        x = ((observation - mean) / deviation).clamp(-5, 5)
        return actor(x).tanh(), critic(x)

    networks = nn.ModuleList(_perceptron(48, 512, 256, 128, outputs) for outputs in (12, 1))
    feeds = [{"observation": torch.randn(batch, 48)} for batch in (1, 256)]
    return export(path, Call(networks, forward), feeds, ["action", "value"], {"observation": {0: "batch"}})
