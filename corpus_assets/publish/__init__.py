"""Publishing: the folders of OUT that people use, the cards of the datasets, and uploads to the Hub."""
