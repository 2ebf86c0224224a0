"""The service: frames and events in over MQTT, estimates out."""
