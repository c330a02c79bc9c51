"""Hugging Face's Trainer on a tiny BERT. Every 20th batch is slow to collate, in look_up_labels."""

import os
import sys
import tempfile
import time

os.environ["HF_HUB_OFFLINE"] = "1"
import torch  # noqa: E402
import transformers  # noqa: E402
import truth  # noqa: E402


class Collator:
    calls = 0

    def __call__(self, rows):
        self.calls += 1
        if self.calls % 20 == 0:
            self.look_up_labels()
        return dict(input_ids=torch.stack(rows), labels=torch.zeros(len(rows), dtype=torch.long))

    def look_up_labels(self):
        time.sleep(0.25)


class Marks(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **unused):
        truth.mark()


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200
torch.set_num_threads(1)
config = transformers.BertConfig(
    vocab_size=2000,
    hidden_size=128,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=256,
)
with tempfile.TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=steps,
        per_device_train_batch_size=8,
        use_cpu=True,
        save_strategy="no",
        logging_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    rows = list(torch.randint(2000, (8 * steps, 64)))
    transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        arguments,
        Collator(),
        rows,
        callbacks=[Marks()],
    ).train()
