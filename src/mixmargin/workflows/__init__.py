"""The commands' jobs, from a table to a model and its report.

>>> result = cluster("customers.csv", log=True)  # doctest: +SKIP
>>> result.write_report("clusters.html")  # doctest: +SKIP
"""

from mixmargin.workflows.classification import classify
from mixmargin.workflows.clustering import cluster
from mixmargin.workflows.detection import outliers
from mixmargin.workflows.images import image
from mixmargin.workflows.inspection import inspect
from mixmargin.workflows.prediction import predict
from mixmargin.workflows.result import Result
from mixmargin.workflows.summary import Summary

__all__ = ["Result", "Summary", "classify", "cluster", "image", "inspect", "outliers", "predict"]
