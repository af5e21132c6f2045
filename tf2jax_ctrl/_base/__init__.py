"""What every layer stands on: the choice of backend, errors, extras, nests, protocol buffers and bars."""
