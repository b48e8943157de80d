"""Many ways of writing a matmul with narrow weights. Each class is one, and Model runs them side by side."""

import torch
from torch import nn
from torch.nn.functional import gelu, linear, silu

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


def random_bytes(*shape, dtype=torch.uint8):
    return nn.Buffer(torch.randint(0, 256, shape, dtype=torch.uint8).view(dtype))


def random_words(*shape):
    return nn.Buffer(torch.randint(-(2**31), 2**31, shape, dtype=torch.int32))


def random_scales(*shape, dtype):
    return nn.Buffer((torch.rand(shape) / 50 + 0.002).to(dtype))


class Packing(nn.Module):
    def __init__(self, k, n, group, dtype):
        super().__init__()
        self.k, self.n, self.group, self.dtype = k, n, group, dtype
        self.groups = -(-k // group)
        self.scales = random_scales(self.groups, n, dtype=dtype)
        self.zeros = nn.Buffer((torch.rand(self.groups, n) * 15).to(dtype))
        self.make(k, n)

    def per_weight(self, per_group):
        return per_group.repeat_interleave(self.group, 0)[: self.k]

    def dequantised(self, codes):
        return (codes.to(self.dtype) - self.per_weight(self.zeros)) * self.per_weight(self.scales)

    def forward(self, x):
        return x @ self.weight()


class SliceAssigned(Packing):
    def make(self, k, n):
        self.packed = random_bytes(k // 2, n)

    def weight(self):
        codes = torch.zeros(self.k, self.n, dtype=torch.uint8, device=self.packed.device)
        codes[1::2] = self.packed & 15
        codes[::2] = self.packed >> 4
        return self.dequantised(codes)


class StackedAlongN(Packing):
    def make(self, k, n):
        self.packed = random_bytes(k, n // 2)

    def weight(self):
        return self.dequantised(torch.stack([self.packed % 16, self.packed // 16], -1).flatten(1))


class HalvesDequantisedApart(Packing):
    def make(self, k, n):
        self.packed = random_bytes(k // 2, n)

    def weight(self):
        scales = self.per_weight(self.scales).chunk(2)
        low = ((self.packed & 15).to(self.dtype) - 8) * scales[0]
        high = ((self.packed >> 4).to(self.dtype) - 8) * scales[1]
        return torch.cat([low, high])


class WordsWithPackedZeros(Packing):
    def make(self, k, n):
        self.packed, self.packed_zeros = random_words(k // 8, n), random_words(self.groups, n // 8)
        self.shifts = nn.Buffer(torch.arange(0, 32, 4, dtype=torch.int32))
        self.bias = nn.Parameter(torch.randn(n).to(self.dtype))

    def forward(self, x):
        codes = (
            torch.bitwise_right_shift(self.packed.unsqueeze(1), self.shifts.view(1, 8, 1)).to(torch.int8) & 15
        )
        zeros = ((self.packed_zeros.unsqueeze(2) >> self.shifts).to(torch.int8) & 15) + 1
        centred = codes.reshape(-1, self.group, self.n) - zeros.reshape(-1, 1, self.n)
        return gelu(x @ (self.scales.unsqueeze(1) * centred).reshape(self.k, self.n) + self.bias)


class InterleavedWordsAlongN(Packing):
    def make(self, k, n):
        self.packed = random_words(k, n // 8)

    def weight(self):
        codes = torch.empty(self.k, self.n, dtype=torch.int32, device=self.packed.device)
        for nibble, column in enumerate([0, 2, 4, 6, 1, 3, 5, 7]):
            codes[:, column::8] = (self.packed >> 4 * nibble) & 15
        return self.dequantised(codes)


class WordsViewedAsBytes(Packing):
    def make(self, k, n):
        self.packed = random_words(n, k // 8)

    def forward(self, x):
        as_bytes = self.packed.view(torch.uint8).to(torch.int16)
        codes = torch.stack([as_bytes & 15, as_bytes >> 4], 2).view(self.n, self.k)
        signed = torch.where(codes > 7, codes - 16, codes)
        return linear(x, signed.to(self.dtype) * self.per_weight(self.scales).t())


class SignExtendedByShifts(Packing):
    def make(self, k, n):
        self.packed = random_bytes(n, k // 2, dtype=torch.int8)

    def forward(self, x):
        codes = torch.stack([(self.packed << 4) >> 4, self.packed >> 4], -1).view(self.n, self.k)
        return (
            (codes.float() * self.per_weight(self.scales).t().float()).to(self.dtype).matmul(x.t()).t().relu()
        )


class ScaleAndMinimum(SliceAssigned):
    def weight(self):
        high = torch.floor(self.packed.float() / 16)
        codes = torch.stack([self.packed.float() - 16 * high, high], 1).flatten(0, 1).to(self.dtype)
        group_of = torch.arange(self.k, device=codes.device) // self.group
        return codes * self.scales[group_of] - (self.zeros / 100)[group_of]


class LookedUp(Packing):
    def make(self, k, n):
        self.packed, self.table = random_bytes(n * k // 2), nn.Buffer(torch.randn(16).sort().values)
        self.largest = random_scales(n * k // self.group, dtype=F32)

    def forward(self, x):
        values = torch.stack(
            [self.table[(self.packed >> 4).long()], self.table[(self.packed & 15).long()]], 1
        )
        weight = values.view(-1, self.group) * self.largest[:, None]
        return linear(x, weight.view(self.n, self.k).to(self.dtype))


class FourBitFloats(SliceAssigned):
    def weight(self):
        codes = torch.stack([self.packed & 15, self.packed >> 4], 1).flatten(0, 1)
        exponent, mantissa = ((codes >> 1) & 3).float(), (codes & 1).float()
        size = torch.where(exponent == 0, mantissa / 2, torch.exp2(exponent - 1) * (1 + mantissa / 2))
        return torch.where(codes >= 8, -size, size).to(self.dtype) * self.per_weight(self.scales)


class BytesScaledAfterwards(Packing):
    def make(self, k, n):
        self.codes = random_bytes(n, k, dtype=torch.int8)

    def forward(self, x):
        return silu(linear(x, self.codes.to(self.dtype)) * self.scales[0])


class BytesWithZeroPoints(Packing):
    def make(self, k, n):
        self.codes = random_bytes(k, n)

    def weight(self):
        return self.dequantised(self.codes)


class EightBitFloats(Packing):
    def make(self, k, n):
        self.codes = nn.Buffer(torch.randn(n, k).to(torch.float8_e4m3fn))

    def forward(self, x):
        return linear(x, self.codes.to(self.dtype) * self.per_weight(self.scales).t())


class MultipliedAndSummed(SliceAssigned):
    def forward(self, x):
        return (x.float()[:, :, None] * self.weight().float()).sum(1)


class Dense(Packing):
    def make(self, k, n):
        self.layer = nn.Linear(k, n, dtype=self.dtype)

    def forward(self, x):
        return self.layer(x * 2)


# The class, M, K, N, the group, the type, and the bits that its weights should keep.
CASES = [
    (SliceAssigned, 1, 512, 96, 128, BF16, 4),
    (SliceAssigned, 3, 202, 37, 48, F32, 4),
    (StackedAlongN, 16, 384, 50, 32, F16, 4),
    (HalvesDequantisedApart, 2, 256, 64, 16, BF16, 4),
    (WordsWithPackedZeros, 5, 384, 72, 64, F16, 4),
    (InterleavedWordsAlongN, 1, 600, 40, 300, F16, 4),
    (WordsViewedAsBytes, 9, 256, 33, 64, BF16, 4),
    (SignExtendedByShifts, 4, 130, 48, 130, BF16, 4),
    (ScaleAndMinimum, 1, 240, 64, 24, BF16, 4),
    (LookedUp, 2, 256, 48, 64, BF16, 4),
    (FourBitFloats, 1, 128, 32, 32, F16, 4),
    (BytesScaledAfterwards, 7, 333, 45, 333, BF16, 8),
    (BytesWithZeroPoints, 1, 256, 64, 128, F16, 8),
    (BytesWithZeroPoints, 11, 128, 20, 64, F32, 8),
    (EightBitFloats, 2, 256, 32, 128, BF16, 8),
    (MultipliedAndSummed, 2, 128, 32, 64, BF16, 4),
    (Dense, 6, 200, 40, 200, F16, 16),
    (Dense, 3, 128, 32, 128, BF16, 16),
]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(kind(k, n, group, dtype) for kind, _, k, n, group, dtype, _ in CASES)

    def forward(self, inputs):
        return [layer(x) for layer, x in zip(self.layers, inputs, strict=True)]


def get_inputs():
    return [[torch.randn(m, k).to(dtype) for _, m, k, _, _, dtype, _ in CASES]]
