"""What compiled code in every layer stands on: vectors, threads and CPU detection."""
