"""Tool wear after every cutting pass: recordings, data sets, features, bundles and the estimator."""

__version__ = "0.2.0"
