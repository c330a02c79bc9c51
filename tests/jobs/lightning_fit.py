"""Lightning owns the loop. A callback stalls in every 25th batch, in upload_metrics."""

import logging
import sys
import time
import warnings

import lightning
import torch
from torch import nn
import truth


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(3, 16, 3),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3),
            nn.Flatten(),
            nn.Linear(16 * 28 * 28, 10),
        )

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Metrics(lightning.Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        truth.mark()

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if trainer.global_step % 25 == 0:
            self.upload_metrics()

    def upload_metrics(self):
        time.sleep(0.2)


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
torch.set_num_threads(1)
data = torch.utils.data.TensorDataset(
    torch.randn(50 * 32, 3, 32, 32), torch.randint(10, (50 * 32,))
)
trainer = lightning.Trainer(
    max_steps=steps,
    callbacks=[Metrics()],
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(Model(), torch.utils.data.DataLoader(data, 32))
