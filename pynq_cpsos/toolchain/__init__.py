"""From kernel descriptions to hardware: generated headers, the HLS rules and the v++ build."""
