"""Fitting and predicting on Dask, which is imported only when it is used."""
