"""Dense networks in fixed point, as a dataflow of streaming stages with the model loaded at run time."""
