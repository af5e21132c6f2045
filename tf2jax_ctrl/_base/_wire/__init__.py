"""What TensorFlow's files are made of: protocol buffers and checksums. They need the extra `io`."""
