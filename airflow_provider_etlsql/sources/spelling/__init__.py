"""What a file's cells mean: NULLs, and numbers and dates as people write them."""
