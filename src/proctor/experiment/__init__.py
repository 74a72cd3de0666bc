"""What `proctor run` and the Python API share: from settings to finished, scored runs."""
