"""The broker: its address, our topics, the connection, and the messages that wait to be read."""
