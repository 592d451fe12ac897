"""rocBLAS and hipBLAS, which differ only in spelling."""
