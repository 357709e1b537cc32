"""Thin faces of the Rust mechanisms, which decide what is released and charge the account."""
