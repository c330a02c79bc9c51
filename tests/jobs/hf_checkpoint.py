"""The Hugging Face Trainer saves a checkpoint in the training thread every 20 steps.
Right: 120 steps; every 20th is slower in Trainer._save_checkpoint (serialising and writing).
"""

import os
import tempfile

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
import torch  # noqa: E402
import transformers  # noqa: E402
import time  # noqa: E402
import truth  # noqa: E402

torch.set_num_threads(1)


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(200_000, 256).requires_grad_(False)
        self.net = torch.nn.Sequential(
            torch.nn.Linear(256, 768), torch.nn.GELU(), torch.nn.Linear(768, 256)
        )

    def forward(self, ids):
        return {"loss": self.net(self.words(ids)).square().mean()}


class Clock(transformers.TrainerCallback):
    began = None

    def on_step_begin(self, args, state, control, **more):
        if self.began:
            truth.tell(self.began)
        self.began = time.time_ns()

    on_train_end = on_step_begin


with tempfile.TemporaryDirectory() as folder:
    settings = transformers.TrainingArguments(
        folder,
        max_steps=120,
        save_steps=20,
        save_total_limit=1,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        logging_strategy="no",
    )
    rows = [{"ids": torch.randint(200_000, (96,))} for _ in range(1000)]
    transformers.Trainer(Tagger(), settings, train_dataset=rows, callbacks=[Clock()]).train()
