"""A model as an ONNX file that another runtime takes as it is."""
