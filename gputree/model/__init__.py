"""What a fit produces: rules, trees, ensembles and the fitted model. It knows no device or estimator."""
