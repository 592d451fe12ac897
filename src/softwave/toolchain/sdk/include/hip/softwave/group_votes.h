// Members of cooperative groups that ROCm 7 adds. The class that includes this defines lanes().
// Bit n of a result stands for the thread of rank n.

private:
__CG_QUALIFIER__ unsigned long long by_rank(unsigned long long by_lane) const {
  unsigned long long result = 0, rank_bit = 1;
  for (unsigned long long left = lanes(); left; left &= left - 1, rank_bit *= 2) {
    if (by_lane & left & -left) result |= rank_bit;
  }
  return result;
}

public:
__CG_QUALIFIER__ unsigned long long ballot(int predicate) const {
  return by_rank(__ballot(predicate));
}
__CG_QUALIFIER__ int any(int predicate) const { return (__ballot(predicate) & lanes()) != 0; }
__CG_QUALIFIER__ int all(int predicate) const { return !any(!predicate); }

#ifdef HIP_ENABLE_WARP_SYNC_BUILTINS
template <typename T> __CG_QUALIFIER__ unsigned long long match_any(T value) const {
  return by_rank(__match_any(value));
}
template <typename T> __CG_QUALIFIER__ unsigned long long match_all(T value, int& agree) const {
  agree = (__match_any(value) & lanes()) == lanes();
  return agree ? by_rank(lanes()) : 0;
}
#endif
