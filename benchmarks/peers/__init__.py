"""Other systems doing our job: check the attempt's id, update a learner and an item, store a row, sync, reply."""
