"""bf16 attention with a random length of 1 to 2,048"""

import random

import torch


def step():
    q = torch.randn(1, 8, random.randint(1, 2048), 64, device="cuda", dtype=torch.bfloat16)
    torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True).sum().item()
