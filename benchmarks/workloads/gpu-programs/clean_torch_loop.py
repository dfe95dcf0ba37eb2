"""Trains a classifier, and follows its loss on a held-out batch."""

import time

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(128, 1024), nn.ReLU(), nn.Linear(1024, 16)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
criterion = nn.CrossEntropyLoss()


def next_batch():
    time.sleep(0.005)  # stands for reading from disk
    inputs = torch.randn(64, 128)
    return inputs.to(device), inputs[:, :16].argmax(dim=1).to(device)


val_inputs, val_labels = next_batch()
train_losses, val_losses = [], []
deadline = time.monotonic() + 12
while time.monotonic() < deadline:
    inputs, labels = next_batch()
    optimizer.zero_grad()
    loss = criterion(model(inputs), labels)
    loss.backward()
    optimizer.step()
    train_losses.append(loss.item())
    val_losses.append(criterion(model(val_inputs), val_labels).item())

print(f"{len(train_losses)} steps on {device}, held-out loss {val_losses[-1]:.3f}")
