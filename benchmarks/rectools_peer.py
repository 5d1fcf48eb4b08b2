"""RecTools' side of the speed benchmark. It needs NumPy 1 on Python 3.11, so it runs in its own environment.

python rectools_peer.py whole RATINGS.csv LISTS.csv   from a file to all top 10s with PureSVD
python rectools_peer.py ease RATINGS.csv LISTS.csv    prints the seconds that EASE's lists take
"""

import statistics
import sys
import time

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import EASEModel, PureSVDModel

job, source, target = sys.argv[1:]
events = pd.read_csv(source).rename(columns={"user": "user_id", "item": "item_id", "rating": "weight"})
data = Dataset.construct(events.assign(datetime=pd.Timestamp(0)))
model = (PureSVDModel(factors=50) if job == "whole" else EASEModel(regularization=500, recommend_n_threads=0)).fit(data)
seconds = []
for _ in range(1 if job == "whole" else 4):
    start = time.perf_counter()
    lists = model.recommend(data.user_id_map.external_ids, data, k=10, filter_viewed=True)
    seconds.append(time.perf_counter() - start)
lists.to_csv(target, index=False)
print(statistics.median(seconds))
