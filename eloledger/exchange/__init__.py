"""Tables of attempts that cross the ledger's border: ours on the way out, and anyone's to be audited."""
