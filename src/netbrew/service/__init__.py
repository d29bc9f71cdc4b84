"""What a standing installation adds to the library: users, inboxes, recovery and clean-up. No Prefect."""
