"""The built-in pretrained vectors, one TOML file each."""
