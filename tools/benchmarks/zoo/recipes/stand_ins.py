"""Lets PyPI's torchvision, and transformers with it, be imported beside the CPU build of torch.

That torchvision has no kernels for that build. An export only records that its operators were called, so stand-ins with
the right shapes will do.
"""

import sys
from functools import cache

import torch


def _has_ops() -> bool:
    """TorchScript compiles this, so it can't be a lambda."""
    return True


def _nms(boxes: torch.Tensor, scores: torch.Tensor, threshold: float) -> torch.Tensor:
    return scores.argsort(descending=True)


def _roi_align(x: torch.Tensor, boxes: torch.Tensor, scale: float, height: int, width: int, *_: object) -> torch.Tensor:
    return torch.rand(len(boxes), x.shape[1], height, width)


@cache  # The stand-ins last only as long as a reference to their library.
def prepare_torchvision() -> torch.library.Library | None:
    if not torch.__version__.endswith("+cpu"):
        return None
    library = torch.library.Library("torchvision", "FRAGMENT")
    library.define("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    library.define("qnms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    library.define(
        "roi_align(Tensor input, Tensor rois, float scale, SymInt height, SymInt width, int ratio, bool aligned)"
        " -> Tensor"
    )
    library.impl("nms", _nms, "CPU")
    library.impl("roi_align", _roi_align, "CPU")
    import torchvision

    torchvision.extension._has_ops = sys.modules["torchvision.ops.roi_align"]._has_ops = _has_ops
    return library
