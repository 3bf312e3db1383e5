"""A pynq.Device whose control registers run hls/ compiled by g++, and the container that it loads."""
