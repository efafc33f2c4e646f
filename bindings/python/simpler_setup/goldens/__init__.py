"""Inputs and reference results that several scenes share. They need torch."""
