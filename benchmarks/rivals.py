"""Each peer's call for each job. A function that returns a function first puts the data in the peer's own form."""

import io
import os
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path

import cornac
import fim
import implicit
import irspack
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
import similaripy
import surprise
from common import SCRATCH
from implicit.als import AlternatingLeastSquares
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import contextrec as cr
from contextrec.kernels.threads import thread_count

warnings.filterwarnings("ignore", module=implicit.__name__)
RECTOOLS = [os.environ.get("RECTOOLS_PYTHON", sys.executable), Path(__file__).with_name("rectools_peer.py")]
RECTOOLS_LISTS = SCRATCH / "theirs.csv"


def as_scipy(rows) -> sp.csr_matrix:
    return sp.csr_matrix((rows.values, rows.indices.astype(np.int32), rows.indptr), (rows.height, rows.width))


@lru_cache(3)
def matrix(data: cr.Dataset) -> sp.csr_matrix:
    return as_scipy(data.histories.strengths)


def cosine(data):
    return similaripy.cosine(matrix(data).T, k=100, verbose=False)


def rp3beta(data):
    return similaripy.rp3beta(matrix(data).T, k=100, alpha=cr.RP3beta.alpha, beta=cr.RP3beta.beta, verbose=False)


def svd(data):
    return svds(matrix(data), 50, solver="propack")[2]


def ease(data):
    return irspack.DenseSLIMRecommender(matrix(data), reg=500).learn()


def implicit_als(data, epochs=15):
    with threadpool_limits(1, "blas"):  # as implicit advises
        model = AlternatingLeastSquares(factors=64, iterations=epochs, regularization=30, alpha=0.5, random_state=0)
        model.fit(matrix(data), show_progress=False)
    return model


def irspack_als(data, epochs=15):
    # Settings near its best on MovieLens-1M, since its defaults score far lower at the same speed.
    options = {"n_components": 64, "alpha0": 1.0, "reg": 30.0, "nu": 0.0, "n_threads": thread_count()}
    with redirect_stdout(io.StringIO()):  # its progress bar
        return irspack.IALSRecommender(matrix(data).power(2) / 8, train_epochs=epochs, **options).learn()


@lru_cache(2)
def trainset(data: cr.Dataset):
    rows = data.histories.strengths
    frame = pd.DataFrame({"user": rows.rows(), "item": rows.indices, "rating": rows.values})
    reader = surprise.Reader(rating_scale=(rows.values.min(), rows.values.max()))
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def pearson(data):
    options = {"name": "pearson_baseline", "user_based": False}
    return surprise.KNNBaseline(sim_options=options, verbose=False).fit(trainset(data))


def svdpp(data):
    return surprise.SVDpp(n_factors=50, n_epochs=1, cache_ratings=True, random_state=0).fit(trainset(data))


def predictions(fitted, test) -> np.ndarray:
    """Of a Surprise model."""
    return np.array([fitted.predict(*pair).est for pair in zip(test.user.tolist(), test.item.tolist(), strict=True)])


def userknn(train, test):
    """Cornac's fit and its predictions."""
    rows = list(zip(train.user.tolist(), train.item.tolist(), train.value.tolist(), strict=True))
    known = cornac.data.Dataset.from_uir(rows, seed=0)
    pairs = zip(test.user.tolist(), test.item.tolist(), strict=True)
    asked = [(known.uid_map.get(user), known.iid_map.get(item)) for user, item in pairs]

    def job():
        peer = cornac.models.UserKNN(k=20, similarity="pearson", num_threads=thread_count(), verbose=False).fit(known)
        return np.array([np.nan if None in pair else float(np.ravel(peer.rate(*pair))[0]) for pair in asked])

    return job


def rules(data):
    """pyfim's FP-growth, for up to three conditions."""
    features = data.catalogue.features
    genres = [[f"genre={label}" for label in features.indices[features.row(item)]] for item in range(features.height)]
    contexts = [[f"{key}={code}" for key, code in enumerate(codes) if code >= 0] for codes in data.situations.tolist()]
    liked = data.take(data.positive)
    events = zip(liked.situation.tolist(), liked.item.tolist(), strict=True)
    transactions = [contexts[row] + genres[item] for row, item in events]
    appear = {None: "in"} | {genre: "out" for names in genres for genre in names}
    options = {"target": "r", "supp": 0.01, "conf": 0, "zmin": 2, "zmax": 4, "report": "a", "mode": "o"}
    return lambda: fim.fpgrowth(transactions, appear=appear, **options)


def with_factors(ours: cr.Recommender):
    """implicit's model holding our own factors, so that both make the same lists."""
    peer, scorer = AlternatingLeastSquares(factors=64), ours.fitted.pipeline.scorer
    peer.user_factors, peer.item_factors = scorer.users, scorer.items
    return peer


def with_one_blas_thread(job):
    """implicit advises it. The peer gets the better of its times with and without."""

    def limited():
        with threadpool_limits(1, "blas"):
            return job()

    return limited


def neighbor_lists(ours: cr.Recommender, ratings):
    """similaripy's lists from our own neighbours."""
    weights = as_scipy(ours.fitted.pipeline.scorer.weights)
    return lambda: similaripy.dot_product(ratings, weights, k=10, filter_cols=ratings, verbose=False)


def ratings_file(data) -> Path:
    rows = data.histories.strengths
    table = {"user": data.users.series.gather(rows.rows()), "item": data.items.series.gather(rows.indices)}
    ratings = rows.values.astype(np.int8) if (rows.values % 1 == 0).all() else rows.values
    pl.DataFrame(table | {"rating": ratings}).write_csv(path := SCRATCH / f"{len(data)}.csv")
    return path


def ease_lists_seconds(data) -> float:
    """RecTools times itself, and leaves its lists in `RECTOOLS_LISTS`."""
    command = [*RECTOOLS, "ease", ratings_file(data), RECTOOLS_LISTS]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def ndcg(ours: cr.Recommender, train, cases):
    """irspack's NDCG@10 of our own factors, for cases that are one for each user."""
    users, items = ours.fitted.pipeline.scorer.users[cases.user], ours.fitted.pipeline.scorer.items

    class Peer(irspack.BaseRecommender):
        def _learn(self):
            pass

        def get_score(self, rows):
            return users[rows] @ items.T

        def get_score_block(self, begin, end):
            return self.get_score(slice(begin, end))

    peer = Peer(matrix(train)[cases.user])
    judge = irspack.Evaluator(as_scipy(cases.relevant).sign(), cutoff=10, n_threads=thread_count())
    return lambda: judge.get_score(peer)["ndcg"]
