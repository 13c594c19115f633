"""Cleanlab's ranking of doubtful labels, as its guide has it: out-of-sample probabilities of a linear model.

python cleanlab_ranking.py FILE.npz, which has `embeddings`, and a row of `labels` for each trial
"""

import json
import sys

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

given = np.load(sys.argv[1])
raw, unit = given["embeddings"], normalize(given["embeddings"])
models = {
    "cleanlab, linear": (LogisticRegression(max_iter=1000), raw),
    "cleanlab, linear on unit vectors": (LogisticRegression(max_iter=1000), unit),
    "cleanlab, 10 neighbours": (KNeighborsClassifier(10, weights="distance"), unit),
}
rankings = {name: [] for name in models}
for name, (model, features) in models.items():
    for labels in given["labels"]:
        probabilities = cross_val_predict(model, features, labels, cv=5, method="predict_proba")
        scores = get_label_quality_scores(labels, probabilities)
        rankings[name].append(np.argsort(scores, kind="stable").tolist())
print(json.dumps(rankings))
