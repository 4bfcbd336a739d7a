"""Prepares torch modules for export, and exports them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

Feed = dict[str, Any]  # The values are torch tensors or numpy arrays.
Axes = Mapping[str, Mapping[int, str]]  # These are the names of each input's or output's free dimensions.


class Call(nn.Module):
    """A module whose forward is `function(model, *inputs)`."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.model, *inputs)


def export(
    path: str, model: nn.Module, feeds: list[Feed], outputs: Sequence[str] = ("output",), axes: Axes | None = None
) -> list[Feed]:
    """Exports by TorchScript, which made most of the models in use. It traces the first feed, and returns them all."""
    names = {"input_names": list(feeds[0]), "output_names": list(outputs)}
    example = tuple(feeds[0].values())
    torch.onnx.export(model.eval(), example, path, **names, dynamic_axes=axes, opset_version=17, dynamo=False)
    return feeds


def export_by_dynamo(path: str, model: Call, example: Feed, axes: Axes) -> None:
    """Exports as torch does by default, with the weights as external data."""
    names = {"input_names": list(example), "output_names": ["output"]}
    shapes = (tuple(axes[name] for name in example),)
    inputs = tuple(example.values())
    torch.onnx.export(model.eval(), inputs, path, **names, dynamic_shapes=shapes, dynamo=True, verbose=False)


def with_statistics(model: nn.Module, *batch: torch.Tensor) -> nn.Module:
    """Gives a network of random weights BatchNorm statistics that fit its activations, as training would."""
    model.eval()
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.train().momentum = 1.0
            layer.weight.uniform_(0.4, 0.8)
            layer.bias.normal_(0.4, 0.2)
    model(*batch)
    return model.eval()


def with_biases(model: nn.Module) -> nn.Module:
    """Moves the vectors that start as constants off those values, or the exporter would merge or drop them."""
    for weight in model.parameters():
        if weight.ndim == 1 and weight.min() == weight.max():
            weight += 0.02 * torch.randn_like(weight)
    return model
