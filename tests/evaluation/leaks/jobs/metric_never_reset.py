"""A Lightning module never resets its metric (after Lightning-AI/torchmetrics#2921).

The metric keeps every prediction and target. Fix: reset() at the end of each epoch.
"""

import sys
import time

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import BinaryAUROC

EXPECTED = {
    "limit": 720,
    "cause": "main_growth",
    "holder": r"(pixel_auroc|BinaryAUROC)\.(preds|target)",
    "remedy": "reset",
}


class Segmenter(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Conv2d(1, 1, 1)
        self.pixel_auroc = BinaryAUROC(validate_args=False)

    def training_step(self, batch, index):
        time.sleep(0.2)
        (images,) = batch
        logits, masks = self.net(images), (images > 0.5).long()
        self.pixel_auroc.update(logits.detach().sigmoid(), masks)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, masks.float())

    def on_train_epoch_end(self):
        self.log("updates", float(self.pixel_auroc.update_count))
        if "fixed" in sys.argv:
            self.pixel_auroc.reset()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(
    accelerator="cpu", max_epochs=14, enable_progress_bar=False, enable_model_summary=False
)
torch.manual_seed(0)
model = Segmenter()
trainer.fit(model, DataLoader(TensorDataset(torch.rand(40, 1, 280, 280)), batch_size=2))
print("result:", model.net.weight.item())
