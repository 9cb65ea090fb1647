"""The rules of C4 (Raffel et al., 2020). `filtered_out` drops documents by them, and `c4_lines` removes lines."""
