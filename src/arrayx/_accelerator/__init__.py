"""The rows of the op table as kernels, for any accelerator that has a `Driver` and a dialect of C.

The core checks each call and plans its result. A module here then gives that result memory, and launches kernels.
"""
