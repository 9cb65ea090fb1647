"""Exports of unpacked documents, for trainers that cut their own samples."""
