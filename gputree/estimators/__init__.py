"""The estimators: scikit-learn's conventions over the engine."""
