"""OpenCL, through pyopencl: finding devices, running programs on them, and the dialect of their kernels."""
