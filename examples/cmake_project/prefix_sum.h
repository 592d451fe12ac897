#pragma once
#include <vector>

// Replaces each value by the sum of all up to and including it.
void prefix_sum(std::vector<int>& values);
