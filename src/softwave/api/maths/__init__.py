"""ROCm's maths libraries. They check arguments, and leave the work to `softwave.kernels`."""
