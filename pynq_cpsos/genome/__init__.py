"""Self-organising maps, and the identification of bacterial species with them."""
