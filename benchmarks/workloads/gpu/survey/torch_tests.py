"""A suite for the pytest survey. Two tests keep a tensor, inside a pool that another one grew."""

import pytest
import torch
from torch import nn

kept = []


def test_first_tensor():
    assert torch.ones(8, device="cuda").sum() == 8


def test_large_scratch():
    assert torch.ones(64 << 20, device="cuda").max() == 1


def test_first_matmul():
    eye = torch.eye(256, device="cuda")
    assert torch.equal(eye @ eye, eye)


@pytest.mark.parametrize("width", [256, 1024])
def test_training(width):
    model = nn.Linear(width, width).cuda()
    model(torch.ones(8, width, device="cuda")).sum().backward()
    torch.optim.Adam(model.parameters()).step()
    assert model.bias.grad[0] == 8


def test_keeps_64_mib():
    kept.append(torch.ones(16 << 20, device="cuda"))
    assert kept[0][0] == 1


def test_keeps_1_mib_from_a_new_kernel():
    kept.append(torch.ones(256 << 10, device="cuda").cumsum(0))
    assert kept[-1][1] == 2


def test_larger_scratch():
    assert torch.ones(128 << 20, device="cuda").max() == 1
