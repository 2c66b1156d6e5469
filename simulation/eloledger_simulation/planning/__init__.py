"""The design on Durable Objects and D1, in virtual time."""
