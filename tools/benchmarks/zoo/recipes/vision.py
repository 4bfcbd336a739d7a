"""Image and video models. Their weights are random, unless a recipe says that they are pretrained."""

import os
import tempfile
from operator import itemgetter

import torch
from torch import nn
from torchvision import models
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from benchmarks.zoo.recipes.exporting import Call, Feed, export, with_biases, with_statistics
from benchmarks.zoo.recipes.inputs import photo

_ANY_SIZE = {"image": {2: "height", 3: "width"}}


def _images(*sizes: tuple[int, int], normalize: bool = True) -> list[Feed]:
    return [{"image": photo(seed, *size, normalize=normalize)} for seed, size in enumerate(sizes)]


def _export_classifier(path: str, model: nn.Module, batch: int) -> list[Feed]:
    feeds = [{"image": photo(0, 224)}, {"image": photo(1, 224, batch=batch)}]
    return export(path, model, feeds, ["logits"], {"image": {0: "batch"}})


def _fitted_to_photos(model: nn.Module) -> nn.Module:
    return with_statistics(model, photo(2, 128, batch=4))


def resnet18(path: str) -> list[Feed]:
    """timm's pretrained ResNet-18."""
    import timm

    return _export_classifier(path, timm.create_model("resnet18.a1_in1k", pretrained=True), batch=2)


def mobilenetv2(path: str) -> list[Feed]:
    """torchvision's MobileNetV2."""
    return _export_classifier(path, _fitted_to_photos(models.mobilenet_v2()), batch=4)


def efficientnet_b0(path: str) -> list[Feed]:
    """torchvision's EfficientNet-B0."""
    return _export_classifier(path, _fitted_to_photos(models.efficientnet_b0()), batch=2)


def swin_tiny(path: str) -> list[Feed]:
    """timm's Swin-T, whose windows fix the size of the input."""
    import timm

    model = with_biases(timm.create_model("swin_tiny_patch4_window7_224"))
    return export(path, model, _images((224, 224), (224, 224)), ["logits"])


def dinov2_small(path: str) -> list[Feed]:
    """The pretrained DINOv2-small, which resizes its position embeddings in the graph."""
    from transformers import AutoModel

    model = Call(AutoModel.from_pretrained("facebook/dinov2-small"), lambda model, x: model(x).last_hidden_state)
    return export(path, model, _images((224, 224), (252, 336)), axes=_ANY_SIZE)


def yolo11n(path: str) -> list[Feed]:
    """Ultralytics's YOLO11n, which decodes its boxes and leaves their suppression to the caller."""
    with tempfile.TemporaryDirectory() as settings:
        os.environ["YOLO_CONFIG_DIR"] = settings
        from ultralytics.nn.tasks import DetectionModel

        model = with_statistics(DetectionModel("yolo11n.yaml", verbose=False), photo(2, 256, batch=4, normalize=False))
    head = model.model[-1]
    head.export, head.dynamic, head.format = True, True, "onnx"
    # These weights let some classes score above 0.25.
    for branch in head.cv3:
        branch[-1].weight *= 5
        branch[-1].bias.fill_(-6)
    # Ultralytics's exporter makes the same replacement.
    for block in model.modules():
        if hasattr(block, "forward_split"):
            block.forward = block.forward_split
    return export(path, model, _images((640, 640), (384, 640), normalize=False), axes=_ANY_SIZE)


def mask_rcnn(path: str) -> list[Feed]:
    """torchvision's Mask R-CNN on ResNet-18, with 100 proposals. It has NonMaxSuppression, RoiAlign and Loop."""
    levels = {f"layer{index + 1}": str(index) for index in range(4)}
    backbone = BackboneWithFPN(_fitted_to_photos(models.resnet18()), levels, [64, 128, 256, 512], 96)
    counts = {"rpn_pre_nms_top_n_test": 200, "rpn_post_nms_top_n_test": 100, "box_detections_per_img": 5}
    detector = models.detection.MaskRCNN(backbone, 11, min_size=256, max_size=384, **counts)
    detector.roi_heads.box_predictor.cls_score.weight *= 10
    outputs = ["boxes", "scores", "labels", "masks"]
    model = Call(detector, lambda detector, image: itemgetter(*outputs)(detector([image])[0]))
    feeds = [{"image": feed["image"][0]} for feed in _images((300, 400), (240, 240), normalize=False)]
    axes = {"image": {1: "height", 2: "width"}} | {name: {0: "found"} for name in outputs}
    return export(path, model, feeds, outputs, axes)


def deformable_detr(path: str) -> list[Feed]:
    """Deformable DETR on ResNet-18, with 2 + 2 layers and 100 queries. It has GridSample."""
    from transformers import DeformableDetrConfig, DeformableDetrForObjectDetection, ResNetConfig

    stages = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "out_features": ["stage2", "stage3", "stage4"]}
    config = DeformableDetrConfig(
        backbone_config=ResNetConfig(layer_type="basic", **stages),
        encoder_layers=2,
        decoder_layers=2,
        num_queries=100,
        num_labels=91,
        disable_custom_kernels=True,
    )
    detector = DeformableDetrForObjectDetection(config)
    # The sampling offsets, the attention weights and the head for boxes start at zero.
    for weight in detector.parameters():
        if not weight.any():
            weight.normal_(0, 0.02)
    detector.model.query_position_embeddings.weight.normal_()  # This spreads the boxes over the image.
    # The reference points would be exported as float64, which GridSample doesn't take.
    encoder = detector.model.encoder
    reference_points = encoder.get_reference_points
    encoder.get_reference_points = lambda *arguments, **options: reference_points(*arguments, **options).float()
    model = Call(detector, lambda detector, image: itemgetter("logits", "pred_boxes")(detector(image)))
    return export(path, model, _images((320, 320), (320, 320)), ["logits", "boxes"])


def _two_convolutions(inputs: int, width: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, width):
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.InstanceNorm2d(width, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class _UNet(nn.Module):
    def __init__(self, inputs: int, widths: list[int]) -> None:
        super().__init__()
        width, *deeper = widths
        self.first, self.inner = _two_convolutions(inputs, width), None
        if deeper:
            self.inner = nn.Sequential(
                nn.MaxPool2d(2), _UNet(width, deeper), nn.ConvTranspose2d(deeper[0], width, 2, 2)
            )
            self.last = _two_convolutions(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        return self.last(torch.cat([x, self.inner(x)], 1)) if self.inner else x


def unet(path: str) -> list[Feed]:
    """A U-Net in nnU-Net's style, with InstanceNormalization, LeakyRelu and ConvTranspose."""
    model = nn.Sequential(_UNet(3, [16, 32, 64, 128, 256]), nn.Conv2d(16, 4, 1), nn.Softmax(1))
    return export(path, model, _images((256, 256), (160, 224)), axes=_ANY_SIZE)


def super_resolution(path: str) -> list[Feed]:
    """A compact fourfold upscaler in Real-ESRGAN's style: 8 convolutions of 64 channels, PRelu and DepthToSpace."""
    layers = [layer for inputs in [3] + [64] * 7 for layer in (nn.Conv2d(inputs, 64, 3, padding=1), nn.PReLU(64))]
    for convolution in layers[::2]:
        nn.init.kaiming_normal_(convolution.weight, 0.25)
    body = nn.Sequential(*layers, nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4))
    model = Call(body, lambda body, x: body(x) + nn.functional.interpolate(x, scale_factor=4))
    return export(path, model, _images((128, 128), (90, 160), normalize=False), axes=_ANY_SIZE)


def video_r2plus1d(path: str) -> list[Feed]:
    """torchvision's R(2+1)D-18, which has three-dimensional convolutions, on frames of 64x64."""
    clips = [photo(seed, 64, batch=frames).transpose(0, 1)[None] for seed, frames in enumerate([8, 4, 8])]
    model = with_statistics(models.video.r2plus1d_18(), clips.pop())
    return export(path, model, [{"clip": clip} for clip in clips], ["logits"], {"clip": {2: "frames"}})


def diffusion_unet(path: str) -> list[Feed]:
    """diffusers's UNet2DConditionModel, with widths of 64, 128 and 256, on latents of 32x32."""
    from diffusers import UNet2DConditionModel

    denoiser = UNet2DConditionModel(
        block_out_channels=(64, 128, 256),
        layers_per_block=1,
        cross_attention_dim=256,
        attention_head_dim=4,
        down_block_types=("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
    )
    feeds = [
        {
            "sample": torch.randn(batch, 4, 32, 32),
            "timestep": torch.tensor([step]),
            "context": torch.randn(batch, 77, 256),
        }
        for batch, step in ((1, 981.0), (2, 241.0))
    ]
    model = Call(denoiser, lambda denoiser, *inputs: denoiser(*inputs).sample)
    return export(path, model, feeds, axes={"sample": {0: "batch"}, "context": {0: "batch"}})
