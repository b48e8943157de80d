import fusewright
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU(inplace=True)
        )
        self.mix = nn.Conv2d(16, 16, 3, padding=1, groups=2)
        self.norm = nn.LayerNorm(16)
        self.attend = nn.MultiheadAttention(16, 2, batch_first=True)
        self.words = nn.Embedding(20, 16)
        self.head = nn.Linear(16, 10)

    def forward(self, image, words):
        x = self.stem(image)
        x = fusewright.tap(x + self.mix(x).relu(), "mixed").flatten(2).transpose(1, 2)
        x = self.norm(torch.cat([x, self.words(words)], 1))
        x = x + self.attend(x, x, x, need_weights=False)[0]
        return {"logits": self.head(x.mean(1))}


def get_fwd_args():
    return torch.randn(2, 3, 12, 12), torch.randint(0, 20, (2, 5))
