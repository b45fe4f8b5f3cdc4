"""The passes on an NVIDIA GPU. PyTorch holds the memory, and the kernels are Triton's.

With ``TRITON_INTERPRET=1`` the same kernels run, slowly, on tensors in host memory.
"""
