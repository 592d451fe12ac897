"""The wave IR: one wave's program in SSA form. A value is uniform, or varies from lane to lane."""
