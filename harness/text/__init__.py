"""The tokenizer and word vectors."""
