import torch


def noise(_):
    return [torch.rand(3, device=index) for index in range(torch.cuda.device_count())]


def test_noise(roundtrip):
    torch.cuda.manual_seed_all(7)
    assert not torch.cuda.is_initialized()
    roundtrip([], use=noise, new_process=True, serializers="pickle5")
    assert torch.equal(noise(None)[0], torch.rand(3, device=0, generator=seeded(7)))


def seeded(seed):
    return torch.Generator("cuda").manual_seed(seed)
