import os

import torch
from torch import nn


class Model(nn.Linear):
    def __setstate__(self, state):
        super().__setstate__(state)
        if "SCRAMBLE" in os.environ:
            self.bias.data = self.bias.data.flip(0)


def test_model(roundtrip):
    model = Model(2, int(os.environ.get("WIDTH", 600)))
    roundtrip.stored(model, "model", use=lambda each: each(torch.rand(2)), rtol=1e-5)
