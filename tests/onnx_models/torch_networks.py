"""Small PyTorch networks of the kinds that people export, beside torchvision's."""

import torch
import torchvision
from torch import nn
from torch.nn import functional


def block(rank, inputs, outputs, stride=1, norm="BatchNorm", activation=nn.ReLU):
    conv = getattr(nn, f"Conv{rank}d")(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(conv, getattr(nn, f"{norm}{rank}d")(outputs, affine=True), activation())


class UNet(nn.Module):
    """Two levels: one rises by a transposed convolution, the other by interpolation."""

    def __init__(self, rank, channels, **style):
        super().__init__()
        sizes = [(channels, 16), (16, 32), (32, 64), (64, 32), (48, 16)]
        self.blocks = nn.ModuleList(
            nn.Sequential(block(rank, a, b, **style), block(rank, b, b, **style)) for a, b in sizes
        )
        self.pool = getattr(nn, f"MaxPool{rank}d")(2)
        self.rise = getattr(nn, f"ConvTranspose{rank}d")(64, 32, 2, 2)
        self.stretch = nn.Upsample(scale_factor=2, mode=("bilinear", "trilinear")[rank - 2])
        self.head = getattr(nn, f"Conv{rank}d")(16, 3, 1)

    def forward(self, x):
        top = self.blocks[0](x)
        middle = self.blocks[1](self.pool(top))
        x = self.blocks[2](self.pool(middle))
        x = self.blocks[3](torch.cat([middle, self.rise(x)], 1))
        x = self.stretch(x)
        x = functional.pad(x, [0, top.shape[-1] - x.shape[-1], 0, top.shape[-2] - x.shape[-2]])
        return self.head(self.blocks[4](torch.cat([top, x], 1))).softmax(1)


def style_transfer():
    def layer(inputs, outputs, kernel, stride=1):
        conv = nn.Conv2d(inputs, outputs, kernel, stride)
        return nn.Sequential(nn.ReflectionPad2d(kernel // 2), conv)

    return nn.Sequential(
        *(layer(3, 16, 9), nn.InstanceNorm2d(16, affine=True), nn.ReLU()),
        *(layer(16, 32, 3, 2), nn.GroupNorm(4, 32), nn.PReLU(32), nn.LocalResponseNorm(3)),
        *(layer(32, 32, 3, 2), nn.GELU("tanh"), nn.Dropout(), nn.PixelShuffle(2)),
        *(nn.Upsample(scale_factor=2), layer(8, 3, 9), nn.Tanh()),
    )


class Yolo(nn.Module):
    """Split blocks, pooling pyramid, two scales and a head that decodes box distributions."""

    def __init__(self):
        super().__init__()
        sizes = [(12, 32, 2), (16, 16, 1), (48, 64, 2), (192, 32, 1), (80, 32, 1)]
        self.blocks = nn.ModuleList(block(2, *size, activation=nn.SiLU) for size in sizes)
        self.heads = nn.ModuleList(nn.Conv2d(32, 4 * 8 + 5, 1) for _ in range(2))
        self.expectation = nn.Conv2d(8, 1, 1, bias=False)

    def forward(self, x):
        x = torch.cat([x[..., i::2, j::2] for i in range(2) for j in range(2)], 1)
        left, right = self.blocks[0](x).chunk(2, 1)
        fine = torch.cat([left, right, right + self.blocks[1](right)], 1)
        pools = [self.blocks[2](fine)]
        pools += [functional.max_pool2d(pools[0], size, 1, size // 2) for size in (5, 9)]
        coarse = self.blocks[3](torch.cat(pools, 1))
        fine = self.blocks[4](torch.cat([fine, functional.interpolate(coarse, scale_factor=2)], 1))
        maps = fine, coarse
        found = torch.cat([head(x).flatten(2) for head, x in zip(self.heads, maps, strict=True)], 2)
        boxes, classes = found.split((32, 5), 1)
        boxes = self.expectation(boxes.view(1, 4, 8, -1).transpose(2, 1).softmax(1)).view(1, 4, -1)
        grids = [torch.meshgrid(*map(torch.arange, x.shape[2:]), indexing="ij") for x in maps]
        anchors = torch.cat([torch.stack(grid).flatten(1) + 0.5 for grid in grids], 1)
        low, high = anchors - boxes[:, :2], anchors + boxes[:, 2:]
        return torch.cat([(low + high) / 2, high - low, classes.sigmoid()], 1)


def audio():
    return nn.Sequential(
        *(nn.Conv1d(1, 32, 80, 4), nn.BatchNorm1d(32), nn.Mish(), nn.MaxPool1d(4)),
        *(nn.ConstantPad1d((8, 0), 0), nn.Conv1d(32, 64, 3, dilation=4), nn.GLU(1)),
        *(nn.ConvTranspose1d(32, 16, 8, 4, 2), nn.LeakyReLU(0.1), nn.AvgPool1d(3, 2, 1)),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(16, 10), nn.LogSoftmax(1)),
    )


class Crnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(block(2, 1, 16, 2), nn.MaxPool2d((4, 2)), block(2, 16, 32))
        self.lstm = nn.LSTM(128, 24, bidirectional=True)
        self.gru = nn.GRU(48, 24)
        self.head = nn.Linear(24, 37)

    def forward(self, x):
        x = self.features(x).flatten(1, 2).permute(2, 0, 1)
        return self.head(self.gru(self.lstm(x)[0])[0]).log_softmax(2)


OWN = {
    "unet_2d": lambda: UNet(2, 3),
    "unet_3d": lambda: UNet(3, 1, norm="InstanceNorm", activation=nn.LeakyReLU),
    "style_transfer": style_transfer,
    "yolo": Yolo,
    "audio": audio,
    "crnn": Crnn,
}
OPTIONS = {
    "googlenet": {"aux_logits": False, "init_weights": False, "transform_input": True},
    "lraspp_mobilenet_v3_large": {"weights_backbone": None},
    "ssdlite320_mobilenet_v3_large": {
        "weights_backbone": None,
        "num_classes": 4,
        "detections_per_img": 10,
    },
}


def build(name, shape):
    """A network in evaluation mode, whose batch norms have seen inputs of `shape`."""
    torch.manual_seed(0)
    network = (
        OWN[name]() if name in OWN else torchvision.models.get_model(name, **OPTIONS.get(name, {}))
    )
    network.eval()
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.0)
            nn.init.normal_(module.bias, 0.5, 0.3)
            module.train()
        elif hasattr(module, "layer_scale"):
            nn.init.uniform_(module.layer_scale, 0.5, 1.0)
    with torch.no_grad():
        network(torch.rand(1 if name == "yolo" else 4, *shape[1:]))
    return network.eval()
