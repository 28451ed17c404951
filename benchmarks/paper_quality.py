"""The paper's four measures of quality."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from .paper_data import Task


def sdmetrics_scores(task: Task, rows: pd.DataFrame) -> tuple[float, float, float]:
    """Column shapes, trends over all pairs of columns, and logistic detection. 1 is best for each."""
    from sdmetrics.reports import QualityReport
    from sdmetrics.single_table import LogisticDetection

    metadata = {"columns": {c: {"sdtype": "numerical" if c in task.numeric else "categorical"} for c in rows}}
    labels = {c: str for c in rows if c not in task.numeric}
    real, synthetic = (table.astype(labels).reset_index(drop=True) for table in (task.train, rows))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        report = QualityReport()
        # By default only strongly related pairs are scored, which was not so when the paper was written.
        report.real_correlation_threshold = report.real_association_threshold = 0
        report.generate({"t": real}, {"t": synthetic}, {"tables": {"t": metadata}}, verbose=False)
        shapes, trends = report.get_properties().set_index("Property").Score[["Column Shapes", "Column Pair Trends"]]
        return shapes, trends, LogisticDetection.compute(real, synthetic, metadata)


def downstream_score(task: Task, rows: pd.DataFrame) -> float:
    """How boosted trees trained on these rows do on real ones: AUC, or the RMSE of the target's logarithm."""
    (x, y), (x_test, y_test) = ((t.drop(columns=task.target), t[task.target]) for t in (rows, task.test))
    if task.target in task.numeric:
        trees = HistGradientBoostingRegressor(random_state=0).fit(x, np.log1p(y.clip(lower=0)))
        return float(root_mean_squared_error(np.log1p(y_test), trees.predict(x_test)))
    trees = HistGradientBoostingClassifier(random_state=0).fit(x, y.cat.codes)
    return float(roc_auc_score(y_test.cat.codes, trees.predict_proba(x_test)[:, 1]))
