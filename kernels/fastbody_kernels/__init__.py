"""Batched geometry on Warp: one operation a module, tensors in and tensors out.

Every operation runs on the device of its inputs, on torch's current stream, without waiting for
the device. Results do not depend on the order of threads: sums go through integers, and every
other shared write is a minimum or a maximum. Indices are trusted, not checked.
"""
