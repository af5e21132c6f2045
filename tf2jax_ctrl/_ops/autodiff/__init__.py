"""Tapes, forward mode and custom gradients."""
