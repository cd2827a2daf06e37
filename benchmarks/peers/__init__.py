"""The peers. Each file has `predict(X_train, y_train, X_test) -> Predictive`."""
