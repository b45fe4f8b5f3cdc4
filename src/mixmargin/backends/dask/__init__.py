"""Dask collections as rows in parts, on whichever scheduler is current. Imported only once one is passed."""
