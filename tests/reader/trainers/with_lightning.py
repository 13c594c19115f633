"""Fine-tunes a timm model on two ranks that Lightning starts itself, and resumes in mid-epoch."""

import json
import sys
from pathlib import Path

import lightning
import timm
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import shardwright as sw

dataset, folder = sys.argv[1], Path(sys.argv[2])


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = timm.create_model("test_resnet", num_classes=24)
        self.seen = []

    def training_step(self, batch, _):
        images, labels = batch
        self.seen.append([self.current_epoch, labels.tolist(), images.sum((1, 2, 3)).tolist()])
        return torch.nn.functional.cross_entropy(self.net(images), labels)

    def validation_step(self, batch, _):
        self.seen += batch["label"].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def new_trainer(**options):
    return lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False, **options
    )


def fit(name, checkpoint=None):
    train = sw.open(dataset).shard().shuffle().random_resized_crop(40).normalize("imagenet").batch(4)
    if name == "endless":
        train = train.repeat()
    saver = ModelCheckpoint(folder / name, "{step}", every_n_train_steps=4, save_top_k=-1)
    trainer = new_trainer(max_steps=9, callbacks=[saver])
    model = Classifier()
    trainer.fit(model, train.to_dataloader(as_supervised=True), ckpt_path=checkpoint)
    return model.seen, trainer.global_rank


found = {}
for name in ("lightning", "endless"):
    found[name], rank = fit(name)
    found[f"{name} resumed"], _ = fit(name, folder / name / "step=4.ckpt")
model = Classifier()
new_trainer().validate(model, sw.open(dataset).batch(4).to_dataloader())
found["validated"] = model.seen
(folder / f"{rank}.json").write_text(json.dumps(found))
