"""What is wired to the Pi: relays, the OSDP line, inputs, illuminators and indicators."""
