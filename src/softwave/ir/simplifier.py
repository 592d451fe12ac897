"""The builder that folds constants and applies the rules."""

from softwave.ir.builder import Builder


class SimplifyingBuilder(Builder):
    pass
