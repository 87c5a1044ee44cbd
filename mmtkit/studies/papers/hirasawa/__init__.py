"""Hirasawa & Komachi: pre-training, and how subwords bear on quality."""
