// Each thread takes a sample down every tree of a forest, and adds up the leaves.
struct Node {
  int feature;  // negative in a leaf
  float value;  // the threshold, or a leaf's prediction
  int left, right;
};

extern "C" __global__ void decision_forest(float *predictions, const float *samples,
                                           const Node *nodes, const int *roots, int trees,
                                           int features, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float *sample = samples + (size_t)i * features;
  float sum = 0.0f;
  for (int tree = 0; tree < trees; tree++) {
    Node node = nodes[roots[tree]];
    while (node.feature >= 0)
      node = nodes[sample[node.feature] < node.value ? node.left : node.right];
    sum += node.value;
  }
  predictions[i] = sum / trees;
}
