"""The door as a card reader on an access-control panel's RS-485 line."""
