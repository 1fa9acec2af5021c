"""Networks over word embeddings."""
