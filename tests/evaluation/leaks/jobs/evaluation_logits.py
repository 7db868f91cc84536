"""Trainer.evaluate concatenates the logits of every batch (after huggingface/transformers#12878).

Fix: keep less of each batch, with preprocess_logits_for_metrics.
"""

import sys
import time

import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainerCallback, TrainingArguments

EXPECTED = {
    "limit": 740,
    "cause": "main_growth",
    "holder": r"(all_preds|EvalLoopContainer)\.tensors",
    "remedy": "keep only|keep less",
}


class Wait(TrainerCallback):
    def on_prediction_step(self, *args, **kwargs):
        time.sleep(0.8)


def accuracy(result):
    tokens = result.predictions if result.predictions.ndim == 2 else result.predictions.argmax(-1)
    return {"accuracy": float((tokens == result.label_ids).mean())}


torch.manual_seed(0)
config = BertConfig(
    vocab_size=8000,
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=1,
    intermediate_size=16,
)
arguments = TrainingArguments(
    "out", per_device_eval_batch_size=2, report_to=[], disable_tqdm=True, use_cpu=True
)
metrics = Trainer(
    BertForMaskedLM(config),
    arguments,
    eval_dataset=[{"input_ids": ids, "labels": ids} for ids in torch.randint(8000, (140, 64))],
    compute_metrics=accuracy,
    preprocess_logits_for_metrics=(lambda x, _: x.argmax(-1)) if "fixed" in sys.argv else None,
    callbacks=[Wait()],
).evaluate()
print("result:", metrics["eval_accuracy"], metrics["eval_loss"])
