"""SwiGLU, fused by Kernova. Import `kernova_swiglu.numpy` or `kernova_swiglu.torch`; neither needs the other."""
