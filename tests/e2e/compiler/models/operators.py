"""Most of what the compiler lowers, on awkward sizes, as one model with many outputs."""

import torch
from torch import nn
from torch.nn import functional as f


def elementwise(x, y):
    positive = x.abs() + 0.5
    return [
        torch.sigmoid(x) * y + torch.tanh(x / 3) - f.gelu(y) + f.gelu(x, approximate="tanh"),
        f.silu(x) + f.softplus(y) + f.elu(x) + f.leaky_relu(y, 0.2) + f.hardswish(x) + f.mish(y),
        positive.log()
        + positive.rsqrt()
        + positive**1.7
        + x.erf()
        + torch.atan2(x, y)
        + x.clamp(-1, 1).asin(),
        torch.where(x > y, x.floor(), y.round()) + x.sign() + torch.maximum(x, y) + x.remainder(0.75),
        (x.half() * y.half()).float() + x.bfloat16(),
        x.to(torch.float8_e5m2).double() + y.double().sin(),
        (x > 0) ^ (y <= 0.5) | x.isnan(),
    ]


def integers(i, b):
    return [
        i // 7 + i % -5 + torch.div(i, 3, rounding_mode="trunc") + (i << 3) + (~i >> 2) + i.abs() ** 2,
        (b * 3 + 200) ^ (b >> (b & 15)),
        b.to(torch.int8).sum(0),
        i.to(torch.int32).view(torch.uint8),
        b[:, :32].contiguous().view(torch.int16),
        i.amax(1) - i.min(),
        (i > 0).any(0) & (i > -900).all(),
    ]


def movement(x, y, rows):
    assigned = x.clone()
    assigned[1:, 2::3] = y[:-1, 2::3] * 2
    assigned[0] = 7
    assigned[assigned < -1] = 0
    return [
        assigned,
        x.t().reshape(6, -1).flip(1) + 1,
        torch.cat([x[:, :5], y.exp(), x[:, -3:]], 1),
        f.pad(x, (2, -1, 1, 3), value=1.5),
        f.pad(x[None], (3, 2), mode="reflect") + f.pad(y[None], (1, 4), mode="replicate"),
        x[rows] + y[rows - 12],
        x.gather(0, rows[:, None].expand(-1, 36)) + y.index_select(0, rows).roll(5, 1),
        x[rows, rows * 2].repeat(2, 3),
        x.diagonal(2) + torch.arange(12, device=x.device) / 4,
        x.unfold(1, 4, 2).tril(),
        x[:0].sum(0),
    ]


def reductions(x, cube, long):
    values, positions = x.max(1)
    return [
        values,
        positions,
        (x.t() + 0.5).argmin(),
        cube.softmax(1),
        cube.log_softmax(-1),
        cube.permute(2, 0, 1) * 2,
        long.view(96, 1024).t().half(),
        cube.bfloat16().sum((0, 2)),
        cube.var((1, 2)) + cube.std(0).mean(),
        x / x.norm(dim=0, keepdim=True),
        (x[:, :5].tanh() + 2).prod(1),
        torch.logsumexp(cube, 0),
        long.softmax(1),
        f.layer_norm(long, long.shape[1:]),
        long.mean(),
        long.view(-1, 6).amax(0),
        long.argmax(1),
    ]


def scans(x, i, cube, long):
    return [
        x.cumsum(1).sin(),
        x.flip(1).cumsum(1).flip(1),
        f.pad(cube[..., :-1].cumsum(-1), (1, 0)),
        (cube.tanh() / 9 + 1).cumprod(1),
        *(i % 50).cummax(1),
        cube[0, :2].logcumsumexp(1),
        (i > 0).cumsum(0),
        long.view(-1)[:70001].cumsum(0),
        long.view(-1, 6).cumsum(0),
    ]


def scatters(x, y, i, rows):
    places, unique = i[:5, :30].abs() % 12, torch.arange(9, device=x.device).flip(0) + rows[0] % 3
    assigned = x.clone()
    assigned[unique] = y[:9]
    assigned[rows, rows] = 4.0
    return [
        assigned,
        x.scatter_add(0, places, y),
        x.scatter(1, places, 2.0),
        x.index_add(0, rows, y[:9], alpha=2),
        x.scatter_reduce(0, places, y, "amax"),
        x.scatter_reduce(1, places, y, "mean", include_self=False),
        *i[0].sort(descending=True, stable=True),
        *x.view(-1).sort(stable=True),
        y.topk(3, 0).values,
    ]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.embedding = nn.Linear(36, 20), nn.RMSNorm(36), nn.Embedding(12, 36)
        self.convolution = nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2)
        self.transposed = nn.ConvTranspose2d(
            4, 6, (3, 4), stride=(2, 3), padding=1, dilation=(2, 1), groups=2
        )
        self.batch_norm, self.group_norm = nn.BatchNorm2d(6), nn.GroupNorm(2, 4)

    def layers(self, x, y, rows, image):
        residual = x + y
        return [
            residual,
            self.norm(residual),
            self.linear(x).relu(),
            x @ y.t(),
            self.embedding(rows),
            self.batch_norm(self.convolution(image)),
            self.transposed(image),
            self.group_norm(image),
            *f.max_pool2d(image, 3, 2, 1, ceil_mode=True, return_indices=True),
            f.avg_pool2d(image, 3, 2, 1, ceil_mode=True) + f.avg_pool2d(image, 3, 2, 1, True, False),
            f.adaptive_avg_pool2d(image, (3, 4)),
            f.interpolate(image, scale_factor=1.5, mode="bilinear"),
        ]

    def forward(self, x, y, i, b, rows, cube, long, image):
        return {
            "elementwise": elementwise(x, y),
            "integers": integers(i, b),
            "movement": movement(x, y, rows),
            "reductions": reductions(x, cube, long),
            "scans": scans(x, i, cube, long),
            "scatters": scatters(x, y, i, rows),
            "layers": self.layers(x, y, rows, image),
        }


def get_inputs():
    return [
        torch.randn(12, 36),
        torch.randn(12, 36),
        torch.randint(-1000, 1000, (7, 33)),
        torch.randint(0, 256, (5, 35), dtype=torch.uint8),
        torch.randint(0, 12, (9,)),
        torch.randn(5, 19, 136),
        torch.randn(2, 49152),
        torch.randn(2, 4, 10, 11),
    ]
