"""AWD-LSTM language models: pretraining, and fine-tuning as classifiers."""
