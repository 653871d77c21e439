"""Kernel decorators, the compile pipeline and its cache, intrinsics and SIMD vectors."""
