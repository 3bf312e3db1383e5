"""The HLS kernels, as C++14."""
