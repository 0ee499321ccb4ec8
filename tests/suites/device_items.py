import torch


def test_there(roundtrip, roundtrip_device):
    roundtrip([torch.ones(1), torch.ones(1, device=roundtrip_device)])


def test_no_tensors(roundtrip, roundtrip_device):
    roundtrip([])


def test_forgot(roundtrip, roundtrip_device):
    roundtrip(torch.ones(1))
