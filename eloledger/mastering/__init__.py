"""The mastery layer as users call it: models to fit and keep, the batch over a ledger, and a learner's progress."""
