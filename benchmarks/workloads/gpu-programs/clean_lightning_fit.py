"""A Lightning fit with loader workers, and a callback that follows the model's confidence."""

import time

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __len__(self):
        return 6400

    def __getitem__(self, index):
        time.sleep(0.0003)  # stands for reading from disk
        features = torch.randn(128)
        return features, features.argmax()


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2048))
        self.losses = []

    def training_step(self, batch, batch_idx):
        features, labels = batch
        logits = self.net(features)
        loss = nn.functional.cross_entropy(logits, labels)
        self.losses.append(loss.item())
        return {"loss": loss, "logits": logits.detach()}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


class Confidence(L.Callback):
    def __init__(self):
        self.predictions = []

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        self.predictions.append(outputs["logits"].softmax(dim=1))

    def on_train_epoch_end(self, trainer, pl_module):
        confidence = torch.cat(self.predictions[-20:]).amax(dim=1).mean().item()
        print(f"step {trainer.global_step} on {pl_module.device}: confidence {confidence:.3f}")
        self.predictions.clear()


if __name__ == "__main__":
    trainer = L.Trainer(
        accelerator="auto",
        devices=1,
        max_epochs=-1,
        max_time={"seconds": 12},
        callbacks=[Confidence()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Classifier(), DataLoader(Samples(), batch_size=32, shuffle=True, num_workers=2))
