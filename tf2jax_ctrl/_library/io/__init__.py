"""Files, records, codecs and summaries."""
