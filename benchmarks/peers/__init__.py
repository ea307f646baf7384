"""neuroserve beside KServe, Triton and MONAI, on the same cores and requests: `make benchmark`."""
