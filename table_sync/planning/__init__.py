"""How two tables pair up, and the connections to them."""
