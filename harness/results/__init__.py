"""Result records: their schema, store and precedence, and the statistics that rank them."""
