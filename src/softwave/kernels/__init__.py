"""Library operations as HIP kernels of our own, and the choice among them.

Each operation takes a stream and views of device memory, and only queues work. Its caller has
checked the arguments. The sources in hip/ are templates, and each instance is compiled into the
cache at its first launch.
"""
