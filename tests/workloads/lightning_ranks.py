"""Two ranks that Lightning starts by itself. Rank 1 is slow from step 200 of 300 on."""
import os
import time

import lightning
import torch


def build_features():
    time.sleep(0.04)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(32, 2)

    def training_step(self, batch, _):
        time.sleep(0.01)
        if self.global_rank == 1 and self.global_step >= 200:
            build_features()
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1,
                            logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(2400, 32), 4))
# Gloo's threads abort the process if they free a tensor while Python shuts down, so that is
# skipped. The pause lets the other rank finish its last collective.
time.sleep(0.5)
os._exit(0)
