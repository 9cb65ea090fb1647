"""Redaction: e-mail addresses, public IP addresses, phone numbers and keys become markers such as <EMAIL>."""
