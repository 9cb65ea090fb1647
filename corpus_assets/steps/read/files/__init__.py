"""Finding the data files of RAW, on a disk, in S3 or on the Hub, and the source of each."""
