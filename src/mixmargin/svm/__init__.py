"""Support vector machines. `mixmargin.svm.dual` states the problem that they all solve."""

from mixmargin.svm.certificate import Certificate
from mixmargin.svm.classifiers import SVC, NuSVC
from mixmargin.svm.margins import MarginReport
from mixmargin.svm.one_class import OneClassSVM
from mixmargin.svm.regressors import SVR, NuSVR
from mixmargin.svm.search import SVCSearch

__all__ = ["SVC", "SVR", "Certificate", "MarginReport", "NuSVC", "NuSVR", "OneClassSVM", "SVCSearch"]
