"""`rowferry.yaml`: reading it, making the workers match it, and writing it from them."""
