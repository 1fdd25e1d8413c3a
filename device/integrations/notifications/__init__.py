"""Sends alarms, faults and the doorbell to mail, chat and webhooks, through Apprise."""
