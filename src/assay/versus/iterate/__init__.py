"""What is particular to essays in an iterate. `adapter.py` plugs it into the loop in `assay.iterate`."""
