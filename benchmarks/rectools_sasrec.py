"""RecTools' SASRec, trained on one thread for a given processor time. It runs in RecTools' own environment.

python rectools_sasrec.py EVENTS.csv LISTS.csv SECONDS LONGEST_HISTORY   prints the epochs that it finished
"""

import sys
import time

import pandas as pd
import pytorch_lightning as lightning
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

source, target, seconds, longest_history = sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4])


class StopInTime(lightning.Callback):
    def on_train_start(self, *_) -> None:
        self.end = time.process_time() + seconds

    def on_train_batch_end(self, trainer, *_) -> None:
        trainer.should_stop = time.process_time() > self.end


def get_trainer() -> lightning.Trainer:
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(accelerator="cpu", max_epochs=-1, callbacks=[StopInTime()], **quiet)


torch.set_num_threads(1)
lightning.seed_everything(0, verbose=False)
events = pd.read_csv(source)
data = Dataset.construct(events.assign(datetime=pd.to_datetime(events.index, unit="s"), weight=1))
# A small network with the full softmax, and a high rate of learning, since the time is short.
model = SASRecModel(
    n_factors=64,
    n_blocks=2,
    n_heads=2,
    session_max_len=longest_history,
    loss="softmax",
    lr=0.003,
    get_trainer_func=get_trainer,
)
model.fit(data)
model.recommend(data.user_id_map.external_ids, data, k=10, filter_viewed=True, on_unsupported_targets="ignore").to_csv(
    target, index=False
)
print(model.fit_trainer.current_epoch)
