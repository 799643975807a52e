"""The loop IR, from which every target makes its kernels. It knows no address, tile size or driver."""
