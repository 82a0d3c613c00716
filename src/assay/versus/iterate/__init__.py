"""What is particular to essays in an iterate. `loop.py` plugs it into the loop in `assay.iterate`."""
