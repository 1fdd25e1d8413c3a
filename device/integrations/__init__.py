"""Optional companions of the daemon: the MQTT client and the console's process."""
