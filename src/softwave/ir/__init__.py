"""The wave IR: one wave's program in SSA form. A value is uniform, or varies from lane to lane.

types, ops, attributes, graph    what a function is made of
builder, simplifier, rules/      make nodes, with CSE, constant folding and peephole rules
analyses/, passes/               read and transform whole functions
verifier, printer                check and show them, as passes/manager.py is told to
"""
