"""Repeated lines: menus, cookie notices and footers that many documents of a source share are removed from them all."""
